// Edits filters: comparisons and SQL, nested in AND and OR groups.

import { actions, button, element } from "../forms/dom.js";
import { checkField, textField } from "../forms/fields.js";
import { Setting } from "../forms/setting.js";
import { asList, asText, idOf, isSame, isSection, withLowerKeys } from "../forms/values.js";
import { sqlField } from "../sql/field.js";
import { comparison } from "./comparison.js";
import { leaveOut, leaveOutButton, leftOut, nameOf, originTag } from "./inheriting.js";
import { append, drawn, moveButtons, removeButton } from "../forms/lists.js";

const NEW_COMPARISON = { left: "", operator: "=", right: "" };
const JOINERS = { and: "All of these (AND)", or: "Any of these (OR)" };

export function filtersPanel(page) {
  const intro =
    "A row stays if every filter is true. Each run counts the rows that each filter removes.";
  return element("div.stack", [
    element("p.dim", intro),
    filterList(page, page.section.at("filters"), `${page.process}.filters`),
    page.process === "event" && defaultFilters(page),
  ]);
}

// `path` is the list's place in the app, for leaving out an inherited filter.
export function filterList(page, list, path) {
  const panel = element("div.stack");
  drawn(panel, (redraw) => {
    const overridden = asList(list.own)
      .map((filter) => idOf(filter, "name"))
      .filter(Boolean);
    const inherited = asList(list.inherited).filter(
      (filter) => !overridden.includes(idOf(filter, "name")),
    );
    return [
      inherited.map((filter) => inheritedFilter(page, list, path, filter, redraw)),
      leftOut(page.draft, path, redraw),
      members(page, list, "", redraw),
    ];
  });
  return panel;
}

function inheritedFilter({ draft }, list, path, filter, redraw) {
  const [name, ownName] = [nameOf(filter), asText(withLowerKeys(filter).name)];
  const override = () => {
    if (!ownName) leaveOut(draft, `${path}.${name}`); // or an edited copy would add to it
    append(list, filter);
    redraw(`Filter ${asList(list.own).length}`);
  };
  const buttons = name && [
    button("Override", override, { ariaLabel: `Override ${name}` }),
    leaveOutButton(draft, `${path}.${name}`, name, redraw),
  ];
  const title = element("h3", [ownName, " ", element("span.tag", "inherited")]);
  const head = element("div.row", [title, actions(buttons)]);
  const hint =
    !name &&
    element("small.dim", "Give it a name in the template, to override it or leave it out.");
  return element("section.card.item", [head, element("code", inWords(filter)), hint]);
}

function inWords(filter) {
  const { sql, left, operator = "=", right, and, or } = withLowerKeys(filter);
  if (and ?? or)
    return `(${asList(and ?? or)
      .map(inWords)
      .join(and ? " AND " : " OR ")})`;
  if (left) return `${left} ${operator} ${right?.function ?? JSON.stringify(right) ?? ""}`;
  return asText(sql ?? filter);
}

// The filters of a list, and the buttons that add one. `outer` numbers the group, like `2.`.
function members(page, list, outer, redraw, joiner = "and") {
  const adding = (text, filter) => {
    const add = () => {
      append(list, filter);
      redraw(`Filter ${outer}${asList(list.own).length}`);
    };
    return button(text, add, {
      ariaLabel: outer ? `${text} to filter ${outer.slice(0, -1)}` : text,
    });
  };
  const group = { [joiner === "or" ? "and" : "or"]: [NEW_COMPARISON] };
  return [
    asList(list.own).map((_, index) => member(page, list, index, outer, redraw)),
    actions(
      adding("Add a comparison", NEW_COMPARISON),
      adding("Add a group", group),
      adding("Add SQL", ""),
    ),
  ];
}

function member(page, list, index, outer, redraw) {
  const [filter, nameAt] = [list.item(index, "name"), (place) => `filter ${outer}${place + 1}`];
  const joiner = Object.keys(JOINERS).find((key) => Array.isArray(withLowerKeys(filter.own)[key]));
  const title = joiner
    ? joinerChoice(filter, joiner, nameAt(index), redraw)
    : element("h3", `Filter ${outer}${index + 1}`);
  const buttons = [
    moveButtons(list, index, nameAt, redraw),
    removeButton(list, index, nameAt(index), redraw),
  ];
  const parts = [
    element("div.row", [actions(title, originTag(filter)), actions(buttons)]),
    joiner
      ? members(page, filter.atAnyCase(joiner), `${outer}${index + 1}.`, redraw, joiner)
      : condition(page, filter),
    !outer && isSection(filter.own) && element("div.fields", nameField(filter)),
  ];
  return element(outer ? "section.item.nested" : "section.card.item", parts, {
    ariaLabel: `Filter ${outer}${index + 1}`,
  });
}

function nameField(filter) {
  return textField(filter.atAnyCase("name"), "Name", {
    placeholder: "Optional",
    hint: "Removed rows are counted under it.",
  });
}

function joinerChoice(filter, joiner, name, redraw) {
  const label = `How ${name} combines`;
  const oninput = ({ target }) => {
    const renamed = Object.entries(filter.own).map(([key, value]) => [
      key.toLowerCase() === joiner ? target.value : key,
      value,
    ]);
    filter.set(Object.fromEntries(renamed));
    redraw(label);
  };
  const options = Object.entries(JOINERS).map(
    ([key, text]) => new Option(text, key, false, key === joiner),
  );
  return element("select", options, { ariaLabel: label, oninput });
}

function condition(page, filter) {
  const options = { placeholder: "page_name NOT LIKE 'test%'" };
  if (!isSection(filter.own)) {
    const text = new Setting(
      (version) => filter[version],
      (value = "") => filter.set(value),
    ); // never undefined
    return sqlField(text, "SQL", page.scope, options);
  }
  return "sql" in withLowerKeys(filter.own)
    ? sqlField(filter.atAnyCase("sql"), "SQL", page.scope, options)
    : comparison(page, filter);
}

function defaultFilters({ section, choices }) {
  const switches = choices.default_filters.map(([name, isOn]) => {
    const list = section.at(isOn ? "default_filters_off" : "default_filters_on");
    const others = (items) => asList(items).filter((one) => asText(one).toLowerCase() !== name);
    const isListed = (items) => others(items).length < asList(items).length;
    const read = (version) => {
      if (isListed(list[version])) return !isOn;
      // The app's list replaces the inherited one.
      return list[version] && isListed(list.inherited) ? isOn : undefined;
    };
    const write = (wanted = read("inherited") ?? isOn) => {
      const items = wanted === isOn ? others(list.value) : [...others(list.value), name];
      if (list.inherited === undefined) list.setList(items);
      else list.set(isSame(items, asList(list.inherited)) ? undefined : items);
    };
    return checkField(new Setting(read, write), name, { byDefault: isOn });
  });
  const about = element("p.dim", "They apply before yours. A ticked one removes its hits.");
  return element("fieldset.card.item", [
    element("legend", "Default filters"),
    about,
    element("div.fields", switches),
  ]);
}
