// The form for a new app. All else about it is edited once it exists.

import { call } from "../api.js";
import { element, fill, note } from "../forms/dom.js";
import { choiceField, listField, textField } from "../forms/fields.js";
import { asList, asSection, asText, withKey } from "../forms/values.js";
import { card, fields, fieldsOf, onlyOne } from "./places.js";

const PROCESSES = ["event", "product", "session", "visitor"];

export async function appForm(choices) {
  const templates = await call("/api/templates");
  const names = Object.keys(templates);

  function start(query) {
    const template = onlyOne(names);
    const watcher =
      choices.watchers.find((one) => one === query.get("watcher")) ?? onlyOne(choices.watchers);
    const store = Object.values(templates).some((one) => one.store)
      ? undefined
      : onlyOne(choices.stores);
    return withKey({ extends: template, watcher }, "store", store);
  }

  function draw(draft, nameField) {
    const [put, rest] = [fieldsOf(draft.root), element("div.stack")];
    const drawRest = () => {
      draft.inherited = templates[draft.own.extends] ?? {};
      fill(rest, [
        draft.own.extends && inheritance(draft.own.extends, draft.inherited),
        tables(put, choices),
      ]);
    };
    const template =
      names.length > 0 &&
      put(choiceField, "extends", "Template", names, {
        hint: "It follows later changes of the template too.",
      });
    if (template) template.addEventListener("input", drawRest);
    drawRest();
    const lacking = ["watchers", "stores"].filter((section) => !choices[section].length);
    return [
      lacking.map((section) =>
        note("warning", `The config has no ${section} yet, and an app needs one.`),
      ),
      card(
        "App",
        fields(nameField, template),
        !template &&
          element("p.dim", "The config has no templates, so it starts with the default tables."),
      ),
      rest,
    ];
  }

  return { start, draw, pageOf: (draft) => `/apps/${draft.name}` };
}

function tables(put, choices) {
  return card(
    "Feed and tables",
    fields(
      put(choiceField, "watcher", "Watcher", choices.watchers, {
        hint: "Whose deliveries it loads.",
      }),
      put(choiceField, "store", "Store", choices.stores, {
        hint: "Later, only the config file can change it.",
      }),
      put(textField, "prefix", "Prefix", {
        placeholder: "aa",
        hint: "Starts its tables' names, as in aa_tb_event. Each app in a store needs its own.",
      }),
      put(choiceField, "runtime", "Runtime", choices.runtimes, { byDefault: "default" }),
      put(textField, "description", "Description"),
      put(listField, "tags", "Tags", { hint: "Words to search by. Commas between.", addsUp: true }),
    ),
  );
}

// Says what the template brings, above all what the console cannot change afterwards.
function inheritance(name, template) {
  const listed = (items) => items.map(asText).join(", ");
  const isOn = (process) => template[process] !== false && template[process]?.enabled !== false;
  const count = (part) => PROCESSES.flatMap((process) => asList(template[process]?.[part])).length;
  const extras = ["audit", "connector"].filter((process) => template[process]);
  const facts = {
    Processes: listed([...PROCESSES.filter(isOn), ...extras]),
    "Mapped columns": String(count("mapping")),
    "Joins and filters": String(count("joins") + count("filters")),
    Drops: listed(asList(template.privacy?.drop)),
    Hashes: listed(asList(template.privacy?.hash)),
    Keeps:
      listed(
        Object.entries(asSection(template.retention)).map(
          ([table, span]) => `${table} for ${span}`,
        ),
      ) || "every date",
    "Publishes to": listed(Object.keys(asSection(template.publish))),
  };
  const rows = Object.entries(facts).map(([term, text]) => [
    element("dt", term),
    element("dd", text || "nothing"),
  ]);
  return card(`From ${name}`, element("dl.facts", rows));
}
