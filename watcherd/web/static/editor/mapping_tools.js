// Import, export and autofill for a mapping. They work on the draft, and save nothing.

import { call } from "../api.js";
import { download } from "../forms/diff.js";
import {
  actions,
  button,
  counted,
  dialog,
  element,
  fill,
  note,
  report,
  table,
} from "../forms/dom.js";
import { asSection, isSection } from "../forms/values.js";
import { leaveOut } from "./inheriting.js";

const LARGEST_FILE = 5_000_000;
const FIELDS = ["label", "function"];

export function mappingTools(page, redraw) {
  const ask = (action, body) =>
    call(`${page.url}/draft/${page.process}/${action}`, { definition: page.draft.own, ...body });
  const exportFile = () =>
    ask("export").then(
      ({ text }) => download(`${page.app}-${page.process}.csv`, text),
      (error) => dialog("Nothing was exported", note("bad", error.message)),
    );
  const take = (proposal) => {
    apply(page, proposal);
    redraw();
  };
  return [
    button("Import…", () => importDialog(ask, take)),
    button("Export", exportFile),
    button("Autofill…", () => autofillDialog(page.choices.adobe_connections, ask, take)),
  ];
}

function importDialog(ask, take) {
  const file = element("input", [], { type: "file", accept: ".csv,.tsv,.txt,.json" });
  const encoding = element(
    "select",
    ["utf-8", "cp1252", "utf-16"].map((name) => new Option(name)),
  );
  const replace = element("input", [], { type: "checkbox" });
  const read = async ([chosen]) => {
    if (!chosen) throw new Error("Choose a file.");
    if (chosen.size > LARGEST_FILE)
      throw new Error(`${chosen.name} is larger than 5 MB. Is it a mapping?`);
    const content = await inBase64(chosen);
    return ask("import", {
      file_name: chosen.name,
      content,
      encoding: encoding.value,
      replace: replace.checked,
    });
  };
  proposalDialog(take, "Import a mapping", "Read the file", () => read(file.files), [
    element(
      "p.dim",
      "A CSV or JSON file with the headings name, label and function, as Export writes it.",
    ),
    element("label", ["File", file]),
    element("label", ["Encoding", encoding]),
    element("label.check", [replace, "Also remove the entries that the file does not name"]),
  ]);
}

function autofillDialog(connections, ask, take) {
  const options = connections.map((name) => new Option(name));
  const connection = element("select", [new Option("The app's own", ""), ...options]);
  proposalDialog(
    take,
    "Autofill from Adobe",
    "Ask Adobe",
    () => ask("autofill", { connection: connection.value }),
    [
      element(
        "p.dim",
        "Labels the eVars, props and events with the names that Adobe has for them. Your own labels stay.",
      ),
      options.length > 1 && element("label", ["Connection", connection]),
    ],
  );
}

// Shows the changes that `propose` promises, and passes them to `take` if the user agrees.
function proposalDialog(take, title, verb, propose, fields) {
  const output = element("div.stack");
  const show = async () => {
    const proposal = await propose();
    const all = [...proposal.changes, ...proposal.setting_changes];
    const placeOf = ({ name, field }) => (field === "value" ? name : `${name} ${field}`);
    const rows = all.map((one) => [placeOf(one), one.new ?? "(not set)", one.old ?? "(not set)"]);
    const agree = () => {
      box.close();
      take(proposal);
    };
    return [
      proposal.notes.map((text) => note("warning", text)),
      all.length
        ? table(["Setting", "Becomes", "Was"], rows, "Changes")
        : note("good", "Nothing changes."),
      all.length > 0 &&
        actions(button(`Apply ${counted(all.length, "change")}`, agree, { className: "primary" })),
    ];
  };
  const inputs = element("div.stack", fields, { oninput: () => fill(output, []) });
  const box = dialog(title, [
    inputs,
    actions(button(verb, () => report(output, "Working…", show))),
    output,
  ]);
}

function apply(page, { changes, settings }) {
  const { draft } = page;
  for (const [name, own] of Map.groupBy(changes, ({ name }) => name)) changeEntry(page, name, own);
  for (const [key, value] of Object.entries(settings)) {
    const setting = draft.root.at(key);
    setting.set(isSection(value) ? { ...asSection(setting.own), ...value } : value);
  }
}

// The changes are to the resolved entry, so what it loses of a template's must be left out.
function changeEntry({ draft, process, section }, name, changes) {
  const [entry, path] = [section.at("mapping").entry("name", name), `${process}.mapping.${name}`];
  const lost = [];
  for (const { field, new: value } of changes) {
    const { inherited } = entry.at(field);
    entry.at(field).set(value === null || value === inherited ? undefined : value);
    if (value === null && inherited != null) lost.push(field);
  }
  const isLeft = FIELDS.some((field) => !lost.includes(field) && entry.at(field).value != null);
  if (isLeft) for (const field of lost) leaveOut(draft, `${path}.${field}`);
  else if (lost.length) leaveOut(draft, path);
}

function inBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}
