// Buttons, dialogs, searches, and keeping a page current.

import { call, sleep } from "./api.js";

const FOCUSABLE = "a, button, summary, [tabindex]";
const NO_ANSWER = document.getElementById("offline").textContent;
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
  const refusal = text || response?.status === 401 ? null : await response?.json().catch(() => null);
  if (own !== newestRefresh) return;
  const alarm = refusal?.error ? `This page is out of date. ${refusal.error}` : NO_ANSWER;
  Object.assign(document.getElementById("offline"), { textContent: alarm, hidden: Boolean(text) });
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
    if (next) {
      sessionStorage.toast = reply.message;
      return location.assign(next);
    }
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
  // A date that is half typed, such as the year 0002, counts as none.
  const isValid = (name) => form.elements[name].validity?.valid ?? true;
  const given = [...new FormData(form)].filter(([name, value]) => value && isValid(name));
  history.replaceState(history.state, "", `?${new URLSearchParams(given)}`);
  refresh();
}

function filterRows(input) {
  const within = document.getElementById(input.dataset.filters);
  const words = input.value.toLowerCase().split(/\s+/);
  const rows = all("tbody tr", within);
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
    const isUnsought = "onlyIfSought" in row.dataset && !input.value.trim();
    row.hidden = isUnsought || !words.every((word) => text.includes(word));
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
  if (target.matches("[data-filters]")) {
    history.replaceState({ ...history.state, [target.dataset.filters]: target.value }, "");
    filterRows(target);
  }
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

// A day's row is one link, which leads to the period under the pointer.
document.addEventListener("pointerdown", ({ target }) => {
  const day = target.closest("a.day");
  if (day) day.href = day.pathname + (target.dataset.period ? `#${target.dataset.period}` : "");
});

document.addEventListener("keydown", (event) => {
  const box = document.querySelector("input[type=search]");
  if (box && event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    box.focus();
  }
});

// After Back or a reload, each search box and its rows are as they were left.
for (const input of all("[data-filters]")) {
  input.value = history.state?.[input.dataset.filters] ?? input.value;
  if (input.value) filterRows(input);
}

if (sessionStorage.toast) toast(sessionStorage.toast);
delete sessionStorage.toast;

const refreshSeconds = Number(document.querySelector("main").dataset.refresh);
while (refreshSeconds) {
  await sleep(refreshSeconds);
  const isInUse = document.querySelector("dialog[open], [aria-busy]") || String(getSelection());
  if (!document.hidden && !isInUse) await refresh();
}
