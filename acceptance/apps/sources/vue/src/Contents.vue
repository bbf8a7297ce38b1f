<script setup>
import { get } from "./api.js";

const topics = await get("topics");
</script>

<template>
  <ul>
    <li v-for="{ id, title } in topics" :key="id">
      <RouterLink :to="`/topics/${id}`">{{ title }}</RouterLink>
    </li>
  </ul>
</template>
