import { Link } from "react-router";
import { useApi } from "./useApi.js";

export default function Contents() {
  const topics = useApi("topics") ?? [];
  return topics.map(({ id, title }) => (
    <p key={id}><Link to={`/topics/${id}`}>{title}</Link></p>
  ));
}
