// What the views share: asking the server, with a state for waiting and one for failure.
// The server's templates escape all text, so their output is the only thing that is set as HTML.

export const part = document.getElementById("part");
const loading = document.getElementById("loading");
const failure = document.getElementById("error");
const dialog = document.querySelector("dialog");
const PATIENCE_MS = 400;
let latest;

export async function ask(path, options) {
  let response;
  try {
    response = await fetch(path, options);
  } catch {
    throw new Error("The page cannot reach searchfit. Is `searchfit review` still running?");
  }
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

export function fail(message, retry) {
  failure.querySelector("span").textContent = message ?? "";
  failure.querySelector("button").onclick = retry;
  failure.hidden = !message;
}

// Fills the view. Of several that overlap, only the last is shown.
export async function load(path, then = () => {}) {
  const own = (latest = Symbol());
  part.setAttribute("aria-busy", "true");
  const timer = setInterval(() => own === latest && showProgress(own), PATIENCE_MS);
  let html, fault;
  try {
    html = await ask(path);
  } catch (error) {
    fault = error.message;
  }
  clearInterval(timer);
  if (own !== latest) return;
  latest = undefined;
  loading.hidden = true;
  part.innerHTML = html ?? "";
  part.removeAttribute("aria-busy");
  fail(fault, () => load(path, then));
  if (!fault) then();
}

async function showProgress(own) {
  const { steps } = await ask("/progress").then(JSON.parse, () => ({ steps: [] }));
  if (own !== latest) return;
  const step = steps.at(-1) ?? { label: "Searching" };
  const bar = loading.querySelector("progress");
  loading.querySelector("span").textContent = `${step.label}…`;
  if (step.total) bar.value = step.done / step.total;
  else bar.removeAttribute("value");
  loading.hidden = false;
}

export async function showDocument(id) {
  const body = dialog.querySelector("div");
  body.textContent = "Loading…";
  dialog.showModal();
  try {
    body.innerHTML = await ask(`/parts/document?${new URLSearchParams({ id })}`);
  } catch (error) {
    body.textContent = error.message;
  }
}

dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
