// One row of the mapping's grid. It opens to edit and preview the column's function.

import { actions, button, element, fill } from "../forms/dom.js";
import { textInput } from "../forms/fields.js";
import { asList, asText, idOf } from "../forms/values.js";
import { sqlField } from "../sql/field.js";
import { leaveOutButton, originTag } from "./inheriting.js";
import { moveButtons } from "../forms/lists.js";

// Beside its function, an entry has a label or, in the connector, a source to pass through.
export const KINDS = {
  enrich: {
    idKey: "name",
    textKey: "label",
    textLabel: "Label",
    placeholder: "No label",
    noun: "column",
  },
  connector: {
    idKey: "target",
    textKey: "source",
    textLabel: "Source",
    placeholder: "Such as eVar5",
    noun: "field",
    isWhole: true,
  },
};
const FUNCTION_HINT = "Spark SQL. Down and Enter take a name from the list; Ctrl+Enter previews.";

// `builtIn` describes the column as it is with no entry, unless the mapping adds it. Returns the
// row, and a function that brings its tags and buttons up to date.
export function columnRow(grid, name, builtIn) {
  const { page, kind, list, view, redraw } = grid;
  const [entry, id] = [list.entry(kind.idKey, name, { isWhole: kind.isWhole }), name.toLowerCase()];
  const [sql, isOpen] = [entry.at("function"), view.opened === id];
  const toggle = () => {
    view.opened = isOpen ? undefined : id;
    redraw(isOpen ? `Edit the function of ${name}` : `Function of ${name}`);
  };
  const opener = button([], toggle, {
    className: "holds",
    ariaLabel: `Edit the function of ${name}`,
    ariaExpanded: String(isOpen),
  });
  const [tags, controls] = [element("span"), actions()];
  const mark = () => {
    fill(
      opener,
      sql.value
        ? element("code", asText(sql.value))
        : element("span.dim", builtIn?.default ?? "Add a function"),
    );
    fill(tags, [originTag(entry), entry.isEdited && element("span.tag.edited", "edited")]);
    fill(controls, rowButtons(grid, entry, name, builtIn));
  };
  mark();
  const text = textInput(entry.at(kind.textKey), {
    placeholder: builtIn?.label ?? kind.placeholder,
    ariaLabel: `${kind.textLabel} of ${name}`,
  });
  const options = {
    hint: FUNCTION_HINT,
    minLines: 2,
    placeholder: builtIn ? `By default: ${builtIn.default}` : "",
  };
  const cells = [
    element("div", [element("code", name), " ", tags]),
    text,
    opener,
    controls,
    isOpen &&
      element("div.opened", sqlField(sql, `Function of ${name}`, page.scopeAt(name), options)),
  ];
  const row = element("div.column", cells, { role: "group", ariaLabel: name, oninput: mark });
  return { row, mark };
}

function rowButtons({ page, kind, list, redraw, reveal }, entry, name, builtIn) {
  const path = `${page.process}.mapping.${name}`;
  if (!entry.own) return entry.inherited && leaveOutButton(page.draft, path, name, redraw);
  const clear = () => {
    entry.set(undefined);
    redraw(`${kind.textLabel} of ${name}`);
  };
  const verb = entry.inherited ? "Inherit" : builtIn ? "Reset" : "Remove";
  // An override keeps the place of the entry that it overrides.
  const isOwn = (item) => !list.entry(kind.idKey, idOf(item, kind.idKey)).inherited;
  // A move ends the search, which could hide the entry that this one has passed.
  const moved = (label) => reveal(name, label);
  return [
    !entry.inherited &&
      moveButtons(list, asList(list.own).indexOf(entry.own), () => name, moved, isOwn),
    button(verb, clear, { ariaLabel: `${verb} ${name}` }),
  ];
}
