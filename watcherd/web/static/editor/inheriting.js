// What an app inherits from its templates, and what it leaves out through its `without` list.

import { button, element } from "../forms/dom.js";
import { Draft } from "../forms/draft.js";
import { asList, asText, isSection, withLowerKeys } from "../forms/values.js";
import { append } from "../forms/lists.js";

export class AppDraft extends Draft {
  versionOf(version) {
    if (version !== "inherited") return super.versionOf(version);
    return asList(this.own.without).map(asText).reduce(without, this.inherited);
  }
}

// An item of a list goes by its name, or a filter by its SQL.
export function nameOf(item) {
  const { name, alias, target, sql } = withLowerKeys(item);
  return asText(isSection(item) ? (name ?? alias ?? target ?? sql) : item).trim();
}

// Removes what is at a path such as `event.joins.crm`. A name may have dots of its own.
function without(value, path) {
  const rest = (name) =>
    path.toLowerCase().startsWith(`${name.toLowerCase()}.`) && path.slice(name.length + 1);
  const isKept = (name) => name.toLowerCase() !== path.toLowerCase();
  const inner = (name, member) => (rest(name) ? without(member, rest(name)) : member);
  if (!isSection(value)) {
    return asList(value)
      .filter((item) => isKept(nameOf(item)))
      .map((item) => inner(nameOf(item), item));
  }
  const kept = Object.entries(value).filter(([key]) => isKept(key));
  return Object.fromEntries(kept.map(([key, member]) => [key, inner(key, member)]));
}

export const leaveOut = (draft, path) => append(draft.root.at("without"), path);

// `also` runs after the item is left out.
export function leaveOutButton(draft, path, name, also) {
  const leave = () => {
    leaveOut(draft, path);
    also();
  };
  return button("Leave out", leave, { ariaLabel: `Leave out ${name}` });
}

// Lists what is left out at or under a path, each with a button that puts it back.
export function leftOut(draft, path, redraw) {
  const list = draft.root.at("without");
  const paths = asList(list.own).filter((one) => `${one}.`.toLowerCase().startsWith(`${path}.`));
  return paths.map((one) => {
    const putBack = () => {
      list.setList(asList(list.own).filter((other) => other !== one));
      redraw();
    };
    const words = element("span", [
      element("code", one),
      " ",
      element("span.tag", "inherited, and left out"),
    ]);
    return element("div.row.left-out", [
      words,
      button("Put back", putBack, { ariaLabel: `Put back ${one}` }),
    ]);
  });
}

export function originTag(setting) {
  return (
    setting.inherited && element("span.tag", setting.own === undefined ? "inherited" : "overridden")
  );
}
