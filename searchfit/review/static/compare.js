// The address holds the query and both searches, so that a comparison can be bookmarked and gone back to.
import { load, part, showDocument } from "./page.js";

const form = document.getElementById("search");
const fields = form.elements;
const SIDES = ["before", "after"];

function setWeight(side, value) {
  const slider = fields[`${side}_weight`];
  const own = fields[side].selectedOptions[0]?.dataset.weight;
  slider.disabled = !own;
  slider.value = value ?? (own || 0);
  slider.nextElementSibling.value = own ? `${Math.round(100 * slider.value)}%` : "none";
}

function show() {
  const given = new URLSearchParams(location.search);
  form.reset();
  fields.q.value = given.get("q") ?? "";
  for (const side of SIDES) {
    if (given.has(side)) fields[side].value = given.get(side);
    setWeight(side, given.get(`${side}_weight`));
  }
  load(`/parts/compare${location.search}`);
}

function search(changeHistory) {
  const wanted = new URLSearchParams({ q: fields.q.value });
  for (const side of SIDES) {
    const option = fields[side].selectedOptions[0];
    const slider = fields[`${side}_weight`];
    if (option && !option.defaultSelected) wanted.set(side, option.value);
    if (!slider.disabled && +slider.value !== +option.dataset.weight) wanted.set(slider.name, slider.value);
  }
  changeHistory.call(history, null, "", `?${wanted}`);
  load(`/parts/compare?${wanted}`);
}

function markTwins(event) {
  const id = event.target.closest(".hit")?.dataset.id;
  for (const hit of part.querySelectorAll(".hit")) hit.classList.toggle("twin", hit.dataset.id === id);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  search(history.pushState);
});
for (const side of SIDES) {
  const slider = fields[`${side}_weight`];
  fields[side].addEventListener("change", () => {
    setWeight(side);
    search(history.replaceState);
  });
  slider.addEventListener("input", () => setWeight(side, slider.value));
  slider.addEventListener("change", () => search(history.replaceState));
}
part.addEventListener("mouseover", markTwins);
part.addEventListener("focusin", markTwins);
part.addEventListener("click", (event) => {
  const id = event.target.closest("[data-document]")?.dataset.document;
  if (id !== undefined) showDocument(id);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === fields.q) return;
  event.preventDefault();
  fields.q.focus();
  fields.q.select();
});
addEventListener("popstate", show);
show();
