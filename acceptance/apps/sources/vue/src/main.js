import { createApp } from "vue";
import { createRouter, createWebHashHistory } from "vue-router";
import App from "./App.vue";

const routes = [
  { path: "/", redirect: "/topics" },
  { path: "/topics", component: () => import("./Contents.vue") },
  { path: "/topics/:id", component: () => import("./Topic.vue"), props: true },
];
createApp(App).use(createRouter({ history: createWebHashHistory(), routes })).mount("#app");
