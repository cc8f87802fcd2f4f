// Builds elements. A string is always added as text, never as markup.

// `tag` may name classes, as in `p.note.bad`. Empty or false children are left out.
export function element(tag, children = [], properties = {}) {
  const [name, ...classes] = tag.split(".");
  const made = Object.assign(document.createElement(name), properties);
  made.classList.add(...classes);
  return fill(made, children);
}

export function fill(parent, children) {
  parent.replaceChildren(...[children].flat(Infinity).filter(Boolean));
  return parent;
}

export function button(text, onclick, properties = {}) {
  return element("button", text, { type: "button", onclick, ...properties });
}

export const actions = (...children) => element("div.actions", children);
export const note = (tone, text) => element(`p.note.${tone}`, text, { role: "alert" });

export function table(headings, rows, name) {
  const cell = (value) => element(value === null ? "td.dim" : "td", value ?? "null");
  const head = element(
    "thead",
    element(
      "tr",
      headings.map((text) => element("th", text)),
    ),
  );
  const body = element(
    "tbody",
    rows.map((row) => element("tr", row.map(cell))),
  );
  const region = { tabIndex: 0, role: "region", ariaLabel: name };
  return element("div.scroll.values", element("table.grid", [head, body]), region);
}

// Shows a modal dialog, which is removed when it closes. Any button in `choices` closes it.
export function dialog(title, content, choices = [], closeText = "Close") {
  const close = () => box.close();
  const buttons = actions(button(closeText, close), choices);
  const box = element("dialog.roomy", [element("h2", title), content, buttons], {
    ariaLabel: title,
  });
  for (const choice of choices.filter(Boolean)) choice.addEventListener("click", close);
  box.addEventListener("close", () => box.remove());
  document.body.append(box);
  box.showModal();
  return box;
}

// Runs `work` unless it is running already, and shows its outcome or its failure in `output`.
export async function report(output, waiting, work) {
  if (output.ariaBusy) return;
  output.ariaBusy = "true";
  fill(output, element("p.dim", waiting));
  try {
    fill(output, await work());
  } catch (error) {
    fill(output, note("bad", error.message));
  }
  output.ariaBusy = null;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
