// Buttons, dialogs, searches, and keeping a page current.

import { call, sleep } from "./api.js";

const FOCUSABLE = "a, button, summary, [tabindex]";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const served = new Map(all("[data-live]").map((part) => [part.id, part.innerHTML]));
let toastTimer, searchTimer;
let newestRefresh = 0;

function toast(text, isFault = false) {
  const box = document.getElementById("toast");
  box.textContent = text;
  box.className = isFault ? "bad" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), isFault ? 15000 : 5000);
}

async function refresh() {
  const own = ++newestRefresh;
  const response = await fetch(location.href).catch(() => null);
  const text = response?.ok ? await response.text() : "";
  if (own !== newestRefresh) return;
  document.getElementById("offline").hidden = Boolean(text);
  for (const fresh of all("[data-live]", new DOMParser().parseFromString(text, "text/html"))) {
    const part = document.getElementById(fresh.id);
    if (part && served.get(fresh.id) !== fresh.innerHTML) {
      served.set(fresh.id, fresh.innerHTML);
      swap(part, fresh);
    }
  }
  all("[data-filters]").forEach(filterRows);
}

// The focus, open details and scrolling stay where they were.
function swap(part, fresh) {
  const focused = all(FOCUSABLE, part).indexOf(document.activeElement);
  const link = document.activeElement.getAttribute("href");
  const open = all("details[open]", part).map((details) => details.id);
  const scrolled = all(".scroll, .findings", part).map((box) => [box.scrollLeft, box.scrollTop]);
  part.replaceChildren(...fresh.childNodes);
  all("details", part).forEach((details) => (details.open = open.includes(details.id)));
  all(".scroll, .findings", part).forEach((box, n) => box.scrollTo(...(scrolled[n] ?? [0, 0])));
  if (focused < 0) return;
  const controls = all(FOCUSABLE, part);
  const same = (control) => control?.getAttribute("href") === link;
  const moved = link && !same(controls[focused]) && controls.find(same);
  (moved || controls[focused])?.focus({ preventScroll: true });
}

async function post(form) {
  if (form.ariaBusy) return;
  const fault = form.querySelector("[data-fault]");
  const fields = all("[name]", form).map((field) => [
    field.name,
    field.type === "checkbox" ? field.checked : field.value,
  ]);
  form.ariaBusy = "true";
  try {
    const reply = await call(form.dataset.post, Object.fromEntries(fields));
    form.closest("dialog")?.close();
    const next = reply.runs.length ? `/runs/${reply.runs[0]}` : form.dataset.then;
    if (next) return location.assign(next);
    toast(reply.message);
  } catch (error) {
    if (fault) Object.assign(fault, { textContent: error.message, hidden: false });
    else toast(error.message, true);
  } finally {
    form.ariaBusy = null;
  }
  if (refreshSeconds) await refresh();
}

function search(form) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(given)}`);
  refresh();
}

function filterRows(input) {
  const within = document.getElementById(input.dataset.filters);
  const words = input.value.toLowerCase().split(/\s+/);
  const rows = all("tbody tr", within);
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => text.includes(word));
  }
  within.querySelector("[data-no-match]").hidden = rows.some((row) => !row.hidden);
}

function openDialog(button) {
  const dialog = document.getElementById(button.dataset.opens);
  all("[name=hour], [name=minute]", dialog).forEach((one) => (one.value = button.dataset[one.name]));
  all("[data-fault]", dialog).forEach((fault) => (fault.hidden = true));
  dialog.showModal();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[data-post], [data-search]")) return;
  event.preventDefault();
  form.dataset.post ? post(form) : search(form);
});

document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-filters]")) filterRows(target);
  if (target.form?.matches("[data-search]")) {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(search, 200, target.form);
  }
});

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) openDialog(opener);
  if (target.closest("[data-close]")) target.closest("dialog").close();
});

document.addEventListener("keydown", (event) => {
  const box = document.querySelector("input[type=search]");
  if (box && event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    box.focus();
  }
});

const refreshSeconds = Number(document.querySelector("main").dataset.refresh);
while (refreshSeconds) {
  await sleep(refreshSeconds);
  const isInUse = document.querySelector("dialog[open], [aria-busy]") || String(getSelection());
  if (!document.hidden && !isInUse) await refresh();
}
