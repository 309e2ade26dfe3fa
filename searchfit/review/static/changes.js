import { load, showDocument } from "./page.js";

document.getElementById("lookup").addEventListener("submit", (event) => {
  event.preventDefault();
  showDocument(new FormData(event.target).get("id"));
});
load("/parts/changes");
