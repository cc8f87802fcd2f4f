// Edits a process's joins.

import { actions, button, element } from "../forms/dom.js";
import { checkField, choiceField, textField } from "../forms/fields.js";
import { asList, asText, idOf } from "../forms/values.js";
import { sqlField } from "../sql/field.js";
import { leaveOutButton, leftOut } from "./inheriting.js";
import { append, drawn, moveButtons, removeButton } from "../forms/lists.js";

const TYPES = [
  ["left", "left: keep every row"],
  ["inner", "inner: keep the rows that match"],
];

export function joinsPanel(page) {
  const [list, panel] = [page.section.at("joins"), element("div.stack")];
  drawn(panel, (redraw) => {
    const aliases = (items) => asList(items).map((join) => idOf(join, "alias"));
    const inherited = aliases(list.inherited);
    const own = aliases(list.own).flatMap((alias, index) =>
      inherited.includes(alias) ? [] : ownJoin(page, list, index, inherited, redraw),
    );
    const add = () => {
      append(list, {});
      redraw(`Join ${asList(list.own).length}`);
    };
    return [
      element(
        "p.dim",
        "A join brings in the columns of a file or a table, for the mapping and the filters to use.",
      ),
      inherited.map((alias) => inheritedJoin(page, list, alias, redraw)),
      own,
      leftOut(page.draft, `${page.process}.joins`, redraw),
      actions(button("Add a join", add)),
    ];
  });
  return panel;
}

function inheritedJoin(page, list, alias, redraw) {
  const join = list.entry("alias", alias);
  const dropOwn = () => {
    join.set(undefined);
    redraw();
  };
  const leave = leaveOutButton(page.draft, `${page.process}.joins.${alias}`, alias, dropOwn);
  const title = element("h3", [alias, " ", element("span.tag", "inherited")]);
  return card(`Join ${alias}`, [title, leave], joinFields(page, join, null));
}

function ownJoin(page, list, index, inherited, redraw) {
  const [join, nameAt] = [list.item(index), (place) => `join ${place + 1}`];
  const isOwn = (other) => !inherited.includes(idOf(other, "alias"));
  const buttons = [
    moveButtons(list, index, nameAt, redraw, isOwn),
    removeButton(list, index, nameAt(index), redraw),
  ];
  const alias = textField(join.at("alias"), "Alias", {
    hint: "Names its columns, as in crm.segment.",
  });
  const title = element("h3", asText(join.own?.alias) || "New join");
  return card(`Join ${index + 1}`, [title, actions(buttons)], joinFields(page, join, alias));
}

function card(name, head, fields) {
  return element("section.card.item", [element("div.row", head), fields], { ariaLabel: name });
}

function joinFields({ choices, scope }, join, alias) {
  const rarer = [
    choiceField(join.at("connection"), "Connection", [
      ["", "None: a local file"],
      ...choices.connections,
    ]),
    choiceField(join.at("store"), "Store of a table", [["", "The app's own"], ...choices.stores]),
    choiceField(join.at("format"), "Format", [["", "By its name"], "csv", "parquet", "table"]),
    textField(join.at("encoding"), "Encoding of a CSV file", { placeholder: "utf-8" }),
    checkField(join.at("may_multiply"), "A row may match several", {
      hint: "It then repeats, and so does its revenue.",
    }),
  ];
  const open = ["connection", "store", "format", "encoding", "may_multiply"].some(
    (key) => join.at(key).value,
  );
  return [
    element("div.fields", [
      textField(join.at("dataset"), "Dataset", {
        hint: `A table, or a file that the config names${choices.has_join_folder ? " or that is in the join folder" : ""}.`,
        suggestions: choices.datasets,
      }),
      alias,
      choiceField(join.at("type"), "Type", TYPES, { byDefault: "left" }),
    ]),
    element("div.sides", [
      sqlField(
        join.at("left"),
        "Left",
        { names: scope.names },
        { hint: "A column or function of this process's rows." },
      ),
      choiceField(join.at("operator"), "Operator", choices.join_operators, { byDefault: "=" }),
      textField(join.at("right"), "Right", {
        hint: "A heading of the dataset, or a function of its columns.",
      }),
    ]),
    element("details", [element("summary", "More settings"), element("div.fields", rarer)], {
      open,
    }),
  ];
}
