// The form for a watcher.

import { element } from "../forms/dom.js";
import {
  checkField,
  choiceField,
  listField,
  numberField,
  switchedSection,
  textField,
} from "../forms/fields.js";
import { Setting } from "../forms/setting.js";
import { asSection, withKey } from "../forms/values.js";
import { namesPanel } from "./names.js";
import { card, fields, fieldsOf, folded, onlyOne, placed } from "./places.js";

const FREQUENCIES = [
  ["hourly", "Hourly"],
  ["daily", "Daily"],
  ["15m", "Every 15 minutes"],
];
const ON_TIMEOUT = [
  ["ignore", "Go on waiting"],
  ["process_partial", "Build what has come"],
];
const EMPTY_PERIODS = [
  ["manifest", "A manifest"],
  ["silent", "Nothing"],
];
const MARKERS = [
  ["auto", "If the feed has them"],
  ["required", "Always"],
  ["none", "Never"],
];
const RESENDS = [
  ["ask", "When someone asks"],
  ["auto", "By itself, at most twice"],
];
const FIXED =
  "An app on this feed has privacy or retention, so only the config file can change where the feed is.";

export function watcherForm(choices) {
  let names;

  function draw(draft, nameField, marks) {
    const { root } = draft;
    const put = fieldsOf(root);
    names ??= namesPanel(draft, marks);
    const source = element("div.stack", [
      names.gist,
      feed(put, nameField, choices),
      naming(root, [], "details.card.item"),
    ]);
    const rest = element("div.stack", [
      history(root, choices),
      adobe(root, choices),
      timing(put),
      reading(put),
    ]);
    const form = element("div.with-names", [source, names.panel, rest]);
    for (const path of choices.fixed) fix(form, path);
    return form;
  }

  const start = () => withKey({}, "connection", onlyOne(choices.sources));
  return { start, draw, pageOf: (draft) => `/watchers/${draft.name}` };
}

function fix(form, path) {
  const controls = `[data-path="${path.join(".")}"] > :is(input, select), [data-path="${path[0]}"] > .field [type=checkbox]`;
  for (const control of form.querySelectorAll(controls))
    Object.assign(control, { disabled: true, title: FIXED });
}

function feed(put, nameField, choices) {
  return card(
    "Feed",
    choices.fixed.length > 0 && element("p.dim", FIXED),
    fields(
      nameField,
      put(choiceField, "connection", "Connection", choices.sources, {
        hint: "Others are added in the config file.",
      }),
      put(textField, "path", "Folder", {
        hint: "From the connection's root, with its sub-folders.",
      }),
      put(textField, "report_suite", "Report suite", { hint: "Its id, as in the files' names." }),
      put(choiceField, "frequency", "Frequency", FREQUENCIES, { byDefault: "hourly" }),
      put(textField, "timezone", "Time zone", {
        suggestions: choices.zones,
        hint: "The report suite's, such as Europe/Paris.",
      }),
      put(textField, "currency", "Currency", { hint: "The report suite's, such as USD." }),
      put(textField, "start_date", "First day", {
        hint: "Such as 2026-03-01. Earlier days are left alone.",
      }),
      put(textField, "description", "Description"),
      put(listField, "tags", "Tags", { hint: "Words to search by. Commas between." }),
    ),
    put(checkField, "active", "Poll it", { byDefault: true }),
  );
}

function naming(parent, path, tag) {
  const section = parent.at("naming");
  const put = fieldsOf(section, [...path, "naming"]);
  const aside = path.length ? "by default, as the feed's" : "not for Adobe's own names";
  const made = folded(
    tag,
    "Renamed files",
    aside,
    Object.keys(asSection(section.own)).length > 0,
    fields(
      put(textField, "source_pattern", "Files with hits", {
        hint: "A glob, such as clicks_*.csv.",
      }),
      put(textField, "date_pattern", "Date in the name", {
        hint: "Such as yyyyMMddHH. By default yyyy-MM-dd or yyyyMMdd.",
      }),
      put(textField, "manifest_pattern", "Manifests", {
        hint: "A glob for manifests or .fin files.",
      }),
      put(textField, "lookup_pattern", "Lookups", { hint: "A glob for lookup files." }),
      put(textField, "regex", "Regex", { hint: "Picks the date and the hour by groups." }),
      put(numberField, "date_group", "Date's group", { placeholder: "1", inputMode: "text" }),
      put(numberField, "hour_group", "Hour's group", { inputMode: "text" }),
      put(choiceField, "compression", "Compression", ["auto", "none", "gzip", "zip", "tar.gz"], {
        byDefault: "auto",
      }),
      put(numberField, "date_start", "Date starts at", {
        hint: "In place of a regex. Count from 0.",
      }),
      put(numberField, "date_end", "Date ends at"),
      put(numberField, "hour_start", "Hour starts at"),
      put(numberField, "hour_end", "Hour ends at"),
      put(choiceField, "file_type", "File type", ["auto", "tsv", "csv"], { byDefault: "auto" }),
      put(textField, "event_file", "Hits in an archive", { placeholder: "hit_data.tsv" }),
      put(textField, "lookup_path", "Lookups are in", {
        hint: "A folder, from the connection's root.",
      }),
      put(listField, "lookup_files", "Lookups to keep", {
        placeholder: "All",
        hint: "Such as browser.tsv. Commas between.",
      }),
    ),
  );
  return placed(made, [...path, "naming"]);
}

function history(root, choices) {
  const section = root.at("history", { isSwitch: true });
  const put = fieldsOf(section, ["history"]);
  const draw = () => [
    fields(
      put(choiceField, "connection", "Connection of the history", [
        ["", "The feed's"],
        ...choices.sources,
      ]),
      put(textField, "path", "Folder of the history", { hint: "From the connection's root." }),
    ),
    naming(section, ["history"], "details.nested"),
  ];
  const hint =
    "For earlier days, and for days that lack some hours. They load behind the fresh ones.";
  return card(
    "History",
    placed(switchedSection(section, "Also load daily deliveries", draw, { hint, off: null }), [
      "history",
    ]),
  );
}

function adobe(root, choices) {
  const section = root.at("adobe", { isSwitch: true });
  if (!choices.adobe_connections.length) return [];
  const put = fieldsOf(section, ["adobe"]);
  const draw = () =>
    fields(
      put(choiceField, "connection", "Connection to Adobe", choices.adobe_connections),
      put(numberField, "feed", "Feed's id", {
        hint: "By default, the suite's only one of this frequency.",
      }),
      put(choiceField, "resend", "Have it sent again", RESENDS, { byDefault: "ask" }),
      put(textField, "lag", "Lag", {
        placeholder: "2h",
        hint: "How long Adobe's figures take to settle.",
      }),
    );
  return card(
    "Adobe",
    placed(switchedSection(section, "Ask Adobe about missing periods", draw, { off: null }), [
      "adobe",
    ]),
  );
}

// The config file says "never" with null, which an empty box could not tell from the default.
function durationOrNever(setting, label, options) {
  const read = (version) => (setting[version] === null ? "never" : setting[version]);
  const write = (text) => setting.set(/^\s*(never|null)\s*$/i.test(text) ? null : text);
  return textField(new Setting(read, write), label, options);
}

function timing(put) {
  return folded(
    "details.card.item",
    "Timing",
    "polls, deadlines and alerts",
    false,
    fields(
      put(textField, "poll_interval", "Poll every", {
        placeholder: "30m",
        hint: "Lists the last seven days. A 15-minute feed's default is 5m.",
      }),
      put(textField, "sweep_interval", "Sweep every", {
        placeholder: "24h",
        hint: "Lists the whole folder, for old resends.",
      }),
      put(textField, "timeout", "Timeout", {
        placeholder: "12h",
        hint: "How long after its end a day may stay incomplete.",
      }),
      put(choiceField, "on_timeout", "After the timeout", ON_TIMEOUT, { byDefault: "ignore" }),
      put(durationOrNever, "late_after", "Report a period late after", {
        placeholder: "6h",
        hint: "From its end. Or type never.",
      }),
      put(numberField, "date_offset", "Days behind", {
        placeholder: "0",
        hint: "Moves the deadlines.",
      }),
    ),
    put(checkField, "complete_day", "Wait for whole days", {
      byDefault: true,
      hint: "If not, each delivery fires.",
    }),
    put(checkField, "volume_check", "Report far fewer or more hits than usual", {
      byDefault: true,
    }),
  );
}

function reading(put) {
  return folded(
    "details.card.item",
    "Deliveries",
    "when one is whole, and how it is read",
    false,
    fields(
      put(choiceField, "marker", "Wait for a manifest or .fin file", MARKERS, {
        byDefault: "auto",
      }),
      put(textField, "settle_time", "Settling time", {
        hint: "How long files with neither must stay unchanged.",
      }),
      put(choiceField, "empty_periods", "An empty period sends", EMPTY_PERIODS, {
        byDefault: "manifest",
      }),
      put(textField, "encoding", "Encoding", {
        placeholder: "utf-8",
        suggestions: ["utf-8", "iso-8859-1"],
      }),
      put(numberField, "max_rejects", "Most damaged rows", {
        inputMode: "text",
        hint: "A number, or a share such as 0.5%.",
      }),
    ),
  );
}
