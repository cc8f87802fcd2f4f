// Lays out fields that know their place in the definition, so that a fault can be shown at its own.

import { element } from "../forms/dom.js";

const CONTROLS = "input, select";

export const fields = (...children) => element("div.fields", children);
export const card = (title, ...children) =>
  element("section.card.item", [element("h2", title), children], { ariaLabel: title });

// `tag` is a `details` with its classes.
export function folded(tag, title, aside, open, ...children) {
  const summary = element("summary", [title, " ", element("span.aside", aside)]);
  return element(tag, [summary, element("div.stack", children)], { open });
}

// Returns a function that makes the field of one key of `section`, which is at `path`. It shows the
// key, since the manual and the messages go by that.
export function fieldsOf(section, path = []) {
  return (make, key, label, ...options) => {
    const made = make(section.at(key), label, ...options);
    made.querySelector(".title")?.append(element("code.config-key", key, { ariaHidden: "true" }));
    return placed(made, [...path, key]);
  };
}

export function placed(part, path) {
  part.dataset.path = path.join(".");
  return part;
}

// A choice of one is made already.
export const onlyOne = (names) => (names.length === 1 ? names[0] : undefined);

// Shows faults beside their fields. Each stays until its field is changed.
export function faultMarks(view) {
  const partAt = (path) => view.querySelector(`[data-path="${CSS.escape(path.join("."))}"]`);

  // A fault of a whole section goes to the first of its settings that the message names.
  function partOf(path, message = "") {
    const named = (message.match(/[a-z_.]+[a-z]/g) ?? []).map((word) => [...path, word]);
    const around = path.map((_, cut) => path.slice(0, path.length - cut));
    return [...named, ...around].map(partAt).find(Boolean);
  }

  function clear(within, source) {
    for (const mark of within.querySelectorAll(source ? `.fault.${source}` : ".fault")) {
      const control = mark.parentNode.querySelector(CONTROLS);
      control?.removeAttribute("aria-invalid");
      control?.removeAttribute("aria-errormessage");
      mark.remove();
    }
  }

  // Replaces the marks that came from the same `source`.
  function show(faults, source) {
    clear(view, source);
    for (const [index, { path, message }] of faults.entries()) {
      const part = partOf(path, message);
      if (!part || part.querySelector(":scope > .fault")) continue;
      const mark = element(`p.fault.${source}`, message[0].toUpperCase() + message.slice(1), {
        id: `${source}-fault-${index}`,
      });
      const [title, control] = [part.firstElementChild, part.querySelector(CONTROLS)];
      (part.matches(".field") && control && !title.contains(control)
        ? part.children[1]
        : title
      ).after(mark);
      control?.setAttribute("aria-invalid", "true");
      control?.setAttribute("aria-errormessage", mark.id);
      unfold(part);
    }
  }

  function unfold(part) {
    for (let box = part.closest("details"); box; box = box.parentNode.closest("details"))
      box.open = true;
  }

  function reveal(part) {
    if (!part) return;
    unfold(part);
    part.querySelector(CONTROLS)?.focus({ preventScroll: true });
    part.scrollIntoView({ block: "center" });
  }

  function showFirst(faults) {
    show(faults, "saving");
    const first = view.querySelector(".fault.saving")?.closest("[data-path]");
    reveal(first);
  }

  view.addEventListener("input", ({ target }) => clear(target.closest(".field") ?? target));
  return { show, showFirst, goTo: (path, message) => reveal(partOf(path, message)) };
}
