// The mapping's grid: every column of a process, to search, label, calculate and put in order.

import { call } from "../api.js";
import { actions, button, counted, element, fill, note } from "../forms/dom.js";
import { adder } from "../forms/fields.js";
import { asList, asText, idOf } from "../forms/values.js";
import { columnRow, KINDS } from "./grid_row.js";
import { leftOut } from "./inheriting.js";
import { drawn } from "../forms/lists.js";

const PAGE_ROWS = 50;
const builtIn = new Map(); // by process

// `tools(redraw)` makes more buttons. `opened` names a column whose function is to be shown.
export function mappingGrid(page, tools, opened) {
  const panel = element("div.stack", element("p.dim", "Loading the columns…"));
  if (!builtIn.has(page.process))
    builtIn.set(page.process, call(`${page.url}/columns/${page.process}`));
  builtIn.get(page.process).then(
    (columns) => fill(panel, grid(page, columns, tools, opened)),
    (error) => {
      builtIn.delete(page.process);
      fill(panel, note("bad", error.message));
    },
  );
  return panel;
}

function grid(page, columns, tools, opened) {
  const kind = KINDS[page.process === "connector" ? "connector" : "enrich"];
  const [list, body] = [page.section.at("mapping"), element("div.card.columns-grid")];
  const defaults = new Map(columns.map((column) => [column.name.toLowerCase(), column]));
  const view = { opened: opened?.toLowerCase(), limit: PAGE_ROWS, added: [] };
  let [rows, entryCount] = [[], 0]; // as they were last drawn
  const search = element("input", [], {
    type: "search",
    placeholder: "Search columns",
    ariaLabel: "Search columns",
    value: opened ?? "",
  });
  const onlyMapped = element("input", [], { type: "checkbox" });

  // The inherited entries, the app's own in their order, and then the other columns.
  function matching() {
    const entries = [...asList(list.inherited), ...asList(list.own)];
    const texts = new Map();
    const add = (name, ...values) => {
      const known = texts.get(name.toLowerCase()) ?? { name, text: "" };
      texts.set(name.toLowerCase(), {
        ...known,
        text: `${known.text} ${name} ${values.map(asText).join(" ")}`.toLowerCase(),
      });
    };
    for (const entry of entries) add(asText(entry[kind.idKey]), ...Object.values(entry));
    for (const name of view.added) add(name);
    for (const { name, label, default: holds } of columns) {
      if (!onlyMapped.checked || texts.has(name.toLowerCase())) add(name, label, holds);
    }
    const words = search.value.toLowerCase().split(/\s+/);
    return [...texts.values()]
      .filter(({ text }) => words.every((word) => text.includes(word)))
      .map(({ name }) => name);
  }

  const redraw = drawn(body, (redraw) => {
    const names = matching();
    entryCount = asList(list.own).length;
    const shared = { page, kind, list, view, redraw, reveal };
    rows = names
      .slice(0, view.limit)
      .map((name) => columnRow(shared, name, defaults.get(name.toLowerCase())));
    const more = () => {
      view.limit += 4 * PAGE_ROWS;
      redraw(`${kind.textLabel} of ${names[view.limit - 4 * PAGE_ROWS]}`);
    };
    const headings = ["Column", kind.textLabel, "Function", "Order"].map((text) =>
      element("span", text),
    );
    const shown = `${Math.min(view.limit, names.length).toLocaleString("en")} of ${counted(names.length, "column")}`;
    return [
      element("div.column.headings", headings, { ariaHidden: "true" }),
      rows.map(({ row }) => row),
      leftOut(page.draft, `${page.process}.mapping`, redraw),
      element("div.row.foot", [
        element("span.dim", names.length ? shown : "No column matches.", { role: "status" }),
        names.length > view.limit && button("Show more", more),
      ]),
    ];
  });
  search.oninput = onlyMapped.oninput = () => {
    view.limit = PAGE_ROWS;
    redraw();
  };

  // Typing can add or remove an entry, which changes where the other rows' arrows lead.
  body.oninput = () => {
    if (asList(list.own).length !== entryCount) for (const { mark } of rows) mark();
    entryCount = asList(list.own).length;
  };

  // Draws the grid so that it has this column's row, and gives the focus to the labelled control.
  function reveal(name, label, searched = "") {
    search.value = searched;
    const place = matching().findIndex((one) => one.toLowerCase() === name.toLowerCase());
    view.limit = Math.max(view.limit, place + 1);
    redraw(label);
  }

  function addColumn(name) {
    const isKnown =
      defaults.has(name.toLowerCase()) ||
      asList(list.own).some((one) => idOf(one, kind.idKey) === name.toLowerCase());
    if (!isKnown) view.added.push(name);
    view.opened = name.toLowerCase();
    reveal(name, `Function of ${name}`, isKnown ? name : "");
  }

  const finding = actions(search, element("label.check", [onlyMapped, "Only mapped"]));
  return [element("div.row", [finding, actions(adder(kind.noun, addColumn), tools(redraw))]), body];
}
