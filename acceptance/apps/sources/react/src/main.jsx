import { lazy, Suspense } from "react";
import { createRoot } from "react-dom/client";
import { BrowserRouter, Link, Route, Routes } from "react-router";
import "./main.css";

const Contents = lazy(() => import("./Contents.jsx"));
const Topic = lazy(() => import("./Topic.jsx"));

createRoot(document.getElementById("root")).render(
  <BrowserRouter>
    <Link to="/">Town guide</Link>
    <Suspense fallback={<p>Loading</p>}>
      <Routes>
        <Route path="/" element={<Contents />} />
        <Route path="/topics/:id" element={<Topic />} />
      </Routes>
    </Suspense>
  </BrowserRouter>,
);
