// Grades are sent one at a time, in order. One that fails stays in line, and is marked until it is saved.
import { ask, fail, load, part } from "./page.js";

const unsaved = [];
let sending = Promise.resolve();

const byId = (id) => document.getElementById(id);
const cards = () => [...part.querySelectorAll(".card")];
const query = () => byId("cards")?.dataset.query;
const isUngraded = (card) => !card.querySelector("[aria-pressed=true]");

function focus(element) {
  element?.focus({ preventScroll: true });
  element?.scrollIntoView({ block: "nearest" });
}

function show(text) {
  return load(`/parts/grade?${new URLSearchParams({ q: text ?? "" })}`, () => {
    history.replaceState(null, "", query() ? `?${new URLSearchParams({ q: query() })}` : "/grade");
    scrollTo(0, 0);
    focus(cards().find(isUngraded) ?? cards()[0] ?? byId("next"));
  });
}

async function sendAll() {
  while (unsaved.length) {
    const { path, body, card } = unsaved[0];
    try {
      const headers = { "Content-Type": "application/json" };
      const tally = await ask(path, { method: "POST", headers, body: JSON.stringify(body) });
      if (tally) byId("tally").innerHTML = tally;
    } catch (error) {
      byId("saved").textContent = "Not saved";
      for (const one of unsaved) one.card?.classList.add("unsaved");
      return fail(`Your last grades are not saved yet. ${error.message}`, send);
    }
    unsaved.shift();
    card?.classList.remove("unsaved");
    byId("saved").textContent = unsaved.length ? "Saving…" : "Saved";
    fail();
  }
}

const send = () => (sending = sending.then(sendAll));

function grade(card, value) {
  for (const button of card.querySelectorAll(".scale button")) {
    button.setAttribute("aria-pressed", String(+button.value === value));
  }
  unsaved.push({ path: "/grades", body: { q: query(), id: card.dataset.id, grade: value }, card });
  byId("saved").textContent = "Saving…";
  send();
  const later = cards().slice(cards().indexOf(card));
  focus(value === null ? card : (later.find(isUngraded) ?? cards().find(isUngraded) ?? byId("next")));
}

async function leave(skipping) {
  if (part.hasAttribute("aria-busy")) return;
  const open = cards().find(isUngraded);
  if (open && !skipping) {
    byId("saved").textContent = "Grade every hit, or skip the query.";
    return focus(open);
  }
  part.setAttribute("aria-busy", "true");
  if (skipping) unsaved.push({ path: "/skips", body: { q: query() } });
  await send();
  if (unsaved.length) return part.removeAttribute("aria-busy");
  history.pushState(null, "", "/grade");
  show();
}

part.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.closest(".scale")) grade(button.closest(".card"), +button.value);
  else if (button?.id) leave(button.id === "skip");
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !query() || part.hasAttribute("aria-busy")) return;
  const all = cards();
  const focused = event.target.closest(".card");
  const card = focused ?? all.find(isUngraded);
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
  const digit = /^\d$/.test(event.key) && card?.querySelector(`.scale [value="${event.key}"]`);
  if (step) focus(focused ? (all[all.indexOf(focused) + step] ?? (step > 0 ? byId("next") : focused)) : (card ?? all.at(-1)));
  else if (event.repeat) return;
  else if (digit) grade(card, +digit.value);
  else if (event.key === "Backspace" && focused) grade(focused, null);
  else if (event.key === "s") leave(true);
  else if (event.key === "Enter" && event.target === focused) leave(false);
  else return;
  event.preventDefault();
});

const showAddress = () => show(new URLSearchParams(location.search).get("q"));
addEventListener("popstate", showAddress);
addEventListener("beforeunload", (event) => unsaved.length && event.preventDefault());
// Another tab may have graded meanwhile.
document.addEventListener("visibilitychange", () => document.hidden || unsaved.length || showAddress());
showAddress();
