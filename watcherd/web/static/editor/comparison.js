// Edits one comparison of a filter: its left side, its operator and its right side.

import { actions, button, element } from "../forms/dom.js";
import { asNumber, choiceField } from "../forms/fields.js";
import { asList, asText, isSame, isSection } from "../forms/values.js";
import { sqlField } from "../sql/field.js";
import { drawn } from "../forms/lists.js";

export function comparison({ choices, scope }, filter) {
  const operator = filter.atAnyCase("operator");
  // An emptied function must not pass for the value that was saved there.
  const right = filter.atAnyCase("right", {
    isSwitch: true,
    expand: (value) => (isSection(value) ? value : { value }),
  });
  const counts = new Map(choices.filter_operators);
  const rightSide = element("div.right");
  const nameOf = () => asText(operator.value).toLowerCase() || "=";
  // An operator in another spelling, such as `equals`, is judged by the values that it has.
  const countOf = () => counts.get(nameOf()) ?? (right.own === undefined ? "none" : "any");
  const takesFunction = () => !["none", "two"].includes(countOf()) && !/\bin$/.test(nameOf());

  const redraw = drawn(rightSide, (redraw) => {
    if (countOf() === "none") return [];
    const isFunction = isSection(right.own);
    const swap = () => {
      right.set(isFunction ? "" : {});
      redraw(isFunction ? "Value" : "Right");
    };
    const other = button(isFunction ? "Use a value" : "Use a function", swap, {
      className: "small",
    });
    if (isFunction) return [sqlField(right.at("function"), "Right", scope), actions(other)];
    return values(right, countOf(), redraw, takesFunction() && other);
  });

  const operators = choiceField(operator, "Operator", [...counts.keys()], { byDefault: "=" });
  // Arrow keys pass through operators that take fewer values, which must not lose the others.
  let [typed, fit] = [right.own, right.own];
  operators.addEventListener("input", () => {
    if (!isSame(right.own, fit)) typed = right.own;
    fit = isSection(typed) && takesFunction() ? typed : fitted(typed, countOf());
    right.set(fit);
    redraw();
  });
  const left = sqlField(filter.atAnyCase("left"), "Left", scope);
  return element("div.sides", [left, operators, rightSide]);
}

// Keeps as many of the values as the operator takes.
function fitted(right, count) {
  const [first = "", second = "", ...rest] = isSection(right) ? [] : asList(right);
  if (count === "none") return undefined;
  if (count === "two") return [first, second];
  return count === "any" && Array.isArray(right) && (second !== "" || rest.length) ? right : first;
}

function values(right, count, redraw, swapButton) {
  const now = () => (right.own === undefined ? [""] : asList(right.own));
  const set = (items) =>
    right.set(items.length === 1 && !Array.isArray(right.saved) ? items[0] : items);
  const nameAt = (index) => (index ? `Value ${index + 1}` : "Value");
  const change = (items, focus) => () => {
    set(items());
    redraw(focus);
  };
  const rows = now().map((first, index) => {
    // What is typed is text, which Spark compares with a number as a number. A number stays one.
    const typed = (text) =>
      text === asText(first) ? first : typeof first === "number" ? asNumber(text) : text;
    const oninput = ({ target }) => set(now().with(index, typed(target.value)));
    const input = element("input", [], {
      value: asText(first),
      ariaLabel: nameAt(index),
      placeholder: "Empty text",
      oninput,
      autocapitalize: "off",
    });
    const remove = change(() => now().toSpliced(index, 1));
    const canRemove = count === "any" && now().length > 1;
    return element("div.beside", [
      input,
      canRemove && button("✕", remove, { ariaLabel: `Remove ${nameAt(index)}` }),
    ]);
  });
  const add = change(() => [...now(), ""], nameAt(now().length));
  const title = {
    two: "From and to",
    any: rows.length > 1 ? "Any of these values" : "Value",
    one: "Value",
  }[count];
  return [
    element("div.field", [element("div.title", title), rows]),
    actions(count === "any" && button("Add a value", add, { className: "small" }), swapButton),
  ];
}
