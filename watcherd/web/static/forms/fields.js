// The fields of a form. Each takes a Setting and a label, and writes only when it is changed.

import { button, element, fill } from "./dom.js";
import { Setting } from "./setting.js";
import { asList, asSection, asText, isPlain, isSame } from "./values.js";

let fieldCount = 0;

// Frames a control with its label, its hint, and whether its value is inherited. `show` puts the
// setting's value in the control, which must let an "input" event bubble after each change.
export function field(setting, label, control, show, hint) {
  const id = `field-${++fieldCount}`;
  const input = control.matches("input, select") ? control : control.querySelector("textarea");
  if (input) input.id = id;
  if (input && hint) input.setAttribute("aria-describedby", `${id}-hint`);
  if (!input) Object.assign(control, { role: "group", ariaLabel: label });
  const title = input ? element("label", label, { htmlFor: id }) : element("span", label);
  const origin = element("span.origin");
  const reset = () => {
    setting.set(undefined);
    show();
    mark();
    (input ?? control.querySelector("input, button"))?.focus();
  };
  const mark = () => fill(origin, originOf(setting, label, reset));
  show();
  mark();
  const isCheckbox = control.type === "checkbox";
  const parts = [
    element("div.title", [isCheckbox && control, title, origin]),
    !isCheckbox && control,
    hint && element("small.dim", hint, { id: `${id}-hint` }),
  ];
  return element("div.field", parts, { oninput: mark });
}

function originOf(setting, label, reset) {
  if (setting.inherited === undefined) return [];
  if (setting.own === undefined) return element("span.tag", "inherited");
  const undo = button("Inherit", reset, { className: "small", ariaLabel: `Inherit ${label}` });
  return [element("span.tag", "overridden"), undo];
}

// Sets what was typed. Text that spells the saved or the inherited value is no edit.
export function setText(setting, typed, convert = String) {
  if (typed === asText(setting.saved) && setting.saved !== undefined) setting.set(setting.saved);
  else if (!typed.trim() || typed === asText(setting.inherited)) setting.set(undefined);
  else setting.set(convert(typed));
}

export const asNumber = (text) => (String(Number(text)) === text ? Number(text) : text);

export function textInput(setting, { placeholder = "", convert, ...properties } = {}) {
  return element("input", [], {
    value: asText(setting.value),
    placeholder: asText(setting.inherited) || placeholder,
    oninput: ({ target }) => setText(setting, target.value, convert),
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    ...properties,
  });
}

// `suggestions` are offered, and any other text is taken too.
export function textField(setting, label, { hint, suggestions, ...options } = {}) {
  if (!isPlain(setting.value)) return keptField(setting, label);
  const input = textInput(setting, options);
  const made = field(setting, label, input, () => (input.value = asText(setting.value)), hint);
  if (suggestions) {
    input.setAttribute("list", `${input.id}-list`);
    const offers = suggestions.map((text) => new Option(text));
    made.append(element("datalist", offers, { id: `${input.id}-list` }));
  }
  return made;
}

export function numberField(setting, label, options) {
  return textField(setting, label, { convert: asNumber, inputMode: "decimal", ...options });
}

// `choices` are texts, or pairs of a value and its text. A value that is spelled otherwise in the
// file is offered too.
export function choiceField(setting, label, choices, { hint, byDefault = "" } = {}) {
  const texts = new Map(choices.map((one) => (Array.isArray(one) ? one : [one, one])));
  const current = () => asText(setting.value ?? byDefault);
  for (const value of [current(), asText(setting.inherited ?? byDefault)]) {
    if (!texts.has(value)) texts.set(value, value || "Choose…");
  }
  const select = element(
    "select",
    [...texts].map(([value, text]) => new Option(text, value)),
  );
  select.oninput = () => {
    const isDefault = select.value === byDefault && setting.inherited === undefined;
    setText(setting, isDefault && setting.saved !== byDefault ? "" : select.value);
  };
  return field(setting, label, select, () => (select.value = current()), hint);
}

// The config file takes any of these for false.
const isTrue = (value) => !/^(false|f|no|n|off|0)$/i.test(asText(value));

export function checkField(setting, label, { hint, byDefault = false } = {}) {
  const box = element("input", [], { type: "checkbox" });
  box.oninput = () => {
    const isImplied = box.checked === isTrue(setting.inherited ?? byDefault);
    if (setting.saved != null && box.checked === isTrue(setting.saved)) setting.set(setting.saved);
    else setting.set(isImplied ? undefined : box.checked);
  };
  return field(setting, label, box, () => (box.checked = isTrue(setting.value ?? byDefault)), hint);
}

const splitAtCommas = (text) =>
  text
    .split(",")
    .map((part) => part.trim())
    .filter(Boolean);
const joinedByCommas = (value) => asList(value).map(asText).join(", ");

// A list of words, typed with commas between them. If it `addsUp`, they join the inherited ones.
export function listField(
  setting,
  label,
  { hint, placeholder = "", convert = String, addsUp } = {},
) {
  if (addsUp && setting.inherited) {
    const own = new Setting(
      (version) => (version === "inherited" ? undefined : setting[version]),
      (value) => setting.set(value),
    );
    return listField(own, label, {
      hint: `${hint} Also inherited: ${joinedByCommas(setting.inherited)}.`,
      convert,
    });
  }
  const isTypable = (item) => isPlain(item) && !asText(item).includes(",");
  if (!asList(setting.value).every(isTypable)) return keptField(setting, label);
  const oninput = () => {
    const known = [setting.saved, setting.inherited].flatMap(asList);
    const itemOf = (text) => known.find((item) => asText(item) === text) ?? convert(text);
    const items = splitAtCommas(input.value).map(itemOf);
    if (items.length || setting.inherited === undefined) setting.setList(items);
    else setting.set([]);
  };
  const input = textInput(setting, { oninput, placeholder });
  input.placeholder = placeholder;
  return field(setting, label, input, () => (input.value = joinedByCommas(setting.value)), hint);
}

// A section whose keys the user chooses. `fieldOf(setting, key)` makes the field of each.
export function keyedFields(setting, label, fieldOf, { hint, noun }) {
  const [rows, added] = [element("div.fields"), new Set()];
  const written = () =>
    [setting.inherited, setting.own].flatMap((one) => Object.keys(asSection(one)));
  const keys = () => [...new Set([...written(), ...added])];
  const draw = () =>
    fill(
      rows,
      keys().map((key) => fieldOf(setting.at(key), key)),
    );
  const add = adder(noun, (key) => {
    added.add(key);
    draw();
    rows.children[keys().indexOf(key)].querySelector("input, select")?.focus();
  });
  draw();
  const help = element("p.dim", [hint, " Empty a value to remove it."]);
  return element("fieldset.whole", [element("legend", label), help, rows, add]);
}

// A box for the name of something new, and a button that passes it to `add`.
export function adder(noun, add) {
  const input = element("input", [], {
    placeholder: `New ${noun}`,
    ariaLabel: `New ${noun}`,
    required: true,
  });
  Object.assign(input, { autocapitalize: "off", spellcheck: false, pattern: ".*\\S.*" });
  const onsubmit = (event) => {
    event.preventDefault();
    const name = input.value.trim();
    input.value = "";
    add(name);
  };
  return element("form.actions", [input, element("button", "Add", { ariaLabel: `Add ${noun}` })], {
    onsubmit,
  });
}

// Shows a value that is written in a form that no field edits.
export function keptField(setting, label) {
  const hint = "Written in a form that this page does not edit. It stays as it is.";
  return field(setting, label, element("code", asText(setting.value)), () => {}, hint);
}

// Turns a section on or off. `draw` makes its fields, which show while it is on.
export function switchedSection(setting, label, draw, { hint, off = false } = {}) {
  const isOn = (value) => value !== undefined && value !== off;
  const [box, body] = [element("input", [], { type: "checkbox" }), element("div.stack")];
  let lastOn = [setting.own, setting.saved, {}].find(isOn);
  const show = () => {
    box.checked = isOn(setting.value);
    fill(body, box.checked && draw());
  };
  box.oninput = () => {
    if (isOn(setting.own)) lastOn = setting.own;
    const isImplied = box.checked
      ? isOn(setting.inherited) && isSame(lastOn, {})
      : !isOn(setting.inherited);
    const wanted = box.checked ? lastOn : off;
    setting.set(isImplied && !isSame(wanted, setting.saved) ? undefined : wanted);
    show();
  };
  return element("div.stack", [field(setting, label, box, show, hint), body]);
}
