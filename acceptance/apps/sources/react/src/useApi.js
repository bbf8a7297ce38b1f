import { useEffect, useState } from "react";

export function useApi(...parts) {
  const [data, setData] = useState(null);
  const path = parts.join("/");
  useEffect(() => {
    fetch(`/api/${path}`).then((response) => response.json()).then(setData);
  }, [path]);
  return data;
}
