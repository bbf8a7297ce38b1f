<template>
  <RouterView v-slot="{ Component }">
    <Suspense><component :is="Component" /></Suspense>
  </RouterView>
</template>
