<script setup>
import { get } from "./api.js";

const { id } = defineProps(["id"]);
const topic = await get(`topics/${id}`);
</script>

<template>
  <article>
    <h1>{{ topic.title }}</h1>
    <p>{{ topic.sentence }}</p>
    <img :src="`/pictures/${topic.picture}`" alt="" />
  </article>
</template>

<style scoped>
img { width: 320px }
</style>
