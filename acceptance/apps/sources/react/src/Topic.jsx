import { useEffect } from "react";
import { useParams } from "react-router";
import { useApi } from "./useApi.js";
import "./topic.css";

export default function Topic() {
  const topic = useApi("topics", useParams().id);
  // robots.txt bars this.
  useEffect(() => void fetch("/private/visits").catch(() => {}), []);
  return topic && (
    <article>
      <h1>{topic.title}</h1>
      <p>{topic.sentence}</p>
      <img src={`/pictures/${topic.picture}`} alt="" />
    </article>
  );
}
