export const get = (path) =>
  new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", `/api/${path}?t=${Date.now()}`);
    request.responseType = "json";
    request.onload = () => resolve(request.response);
    request.send();
  });
