// The panels that are plain forms: a process's output, the audit, the connector and the app itself.

import { actions, element } from "../forms/dom.js";
import {
  checkField,
  choiceField,
  keptField,
  keyedFields,
  listField,
  numberField,
  switchedSection,
  textField,
} from "../forms/fields.js";
import { isSection } from "../forms/values.js";
import { filterList } from "./filters.js";
import { leaveOutButton, leftOut } from "./inheriting.js";

const WEEKDAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

const fields = (...children) => element("div.fields", children);
const card = (...children) => element("div.card.item", children);

export function outputPanel({ section, process }) {
  const output = section.at("output");
  return card(
    checkField(section.at("enabled"), `Build the ${process} table`, { byDefault: true }),
    fields(
      textField(output.at("table"), "Table", {
        placeholder: `tb_${process}`,
        hint: "Its name after the app's prefix.",
      }),
      textField(output.at("display_name"), "Display name", {
        hint: "The table's name for people.",
      }),
      textField(output.at("alias"), "Alias", {
        placeholder: process,
        hint: "Names its own columns in functions.",
      }),
      choiceField(output.at("compression"), "Compression", ["zstd", "snappy", "gzip", "none"], {
        byDefault: "zstd",
      }),
    ),
    process === "event" &&
      checkField(section.at("use_unprocessed_columns"), "Use unprocessed columns", {
        hint: "Where a delivery lacks a post_ column, every table reads its unprocessed twin.",
      }),
  );
}

export function auditPanel({ draft, section: audit, choices }) {
  const threshold = (setting, metric) =>
    textField(setting, metric, { placeholder: "Such as 0.5% or 20" });
  const breakdown = (setting, dimension) =>
    listField(setting, dimension, { placeholder: "Such as orders, revenue" });
  const draw = () => [
    fields(
      choiceField(audit.at("connection"), "Connection to Adobe", choices.adobe_connections, {
        hint: !choices.adobe_connections.length && "There is none. Add one in the config file.",
      }),
      textField(audit.at("report_suite"), "Report suite", { placeholder: "The watcher's" }),
      textField(audit.at("segment"), "Segment", {
        hint: "The id of Adobe's segment that is like the app's filters.",
      }),
      choiceField(audit.at("granularity"), "Granularity", choices.granularities, {
        byDefault: "daily",
      }),
      textField(audit.at("lag"), "Lag", {
        placeholder: "2h",
        hint: "How long Adobe's figures take to settle.",
      }),
      listField(audit.at("extra_metrics"), "Extra metrics", {
        placeholder: "Such as page_views, event5",
      }),
      listField(audit.at("recipients"), "Recipients", {
        hint: "Told in place of the usual ones. Commas between.",
      }),
      textField(audit.at("table"), "Table", { placeholder: "tb_audit" }),
      textField(audit.at("display_name"), "Display name"),
      audit.at("source").value && keptField(audit.at("source"), "Source"),
    ),
    keyedFields(audit.at("thresholds"), "Thresholds", threshold, {
      noun: "metric",
      hint: "How far a metric may differ. The one named default, 1% unless set, is for all others.",
    }),
    keyedFields(audit.at("breakdowns", { isWhole: true }), "Breakdowns", breakdown, {
      noun: "dimension",
      hint: "Metrics to compare item by item. With none here, four common dimensions only inform.",
    }),
  ];
  // An audit has no `false`, so an inherited one is turned off by leaving it out.
  const dropOwn = () => {
    audit.set(undefined);
    draft.replace();
  };
  if (audit.inherited)
    return card(draw(), actions(leaveOutButton(draft, "audit", "the audit", dropOwn)));
  const switched = switchedSection(audit, "Compare with Adobe's reports", draw, { off: null });
  return card(
    leftOut(draft, "audit", () => draft.replace()),
    switched,
  );
}

export function connectorPanel({ section: connector }) {
  const evars = [
    ["persisted", "persisted: post_evarN"],
    ["as_sent", "as sent: evarN"],
  ];
  const draw = () => [
    fields(choiceField(connector.at("evars"), "eVars", evars, { byDefault: "persisted" })),
    keyedFields(
      connector.at("delimiters"),
      "Delimiters",
      (setting, name) => textField(setting, name),
      {
        noun: "variable",
        hint: "What separates the items of a list prop or a hierarchy, such as prop5 or hier1.",
      },
    ),
    schemaFields(connector.at("schema")),
  ];
  return card(switchedSection(connector, "Write hits as XDM events", draw));
}

function schemaFields(schema) {
  if (schema.value && !isSection(schema.value)) {
    return fields(
      textField(schema, "Schema file", { hint: "Its fields are edited in that file." }),
    );
  }
  const types = ["string", "integer", "number", "boolean", "date", "date-time", "map"];
  const type = (setting, path) =>
    textField(isSection(setting.own) ? setting.at("type") : setting, path, {
      suggestions: types,
      placeholder: "Its type",
    });
  return [
    keyedFields(schema.at("fields"), "Custom fields", type, {
      noun: "field",
      hint: "Each path, such as _acme.booking.code, with its type.",
    }),
    keyedFields(
      schema.at("identities"),
      "Identities",
      (setting, path) => textField(setting, path),
      {
        noun: "identity field",
        hint: "The custom fields that are identities, each with its namespace.",
      },
    ),
  ];
}

export function profilePanel(page) {
  const profile = page.section.at("profile", { isSwitch: true });
  const draw = () => [
    profile.at("enabled").value !== undefined &&
      checkField(profile.at("enabled"), "Enabled", { byDefault: true }),
    fields(
      listField(profile.at("exclude_columns"), "Fields to leave out", {
        hint: "Fields or branches. Commas between.",
        addsUp: true,
      }),
    ),
    element("p.dim", "An event goes into the profile if every filter is true."),
    filterList(page, profile.at("include_rows"), "connector.profile.include_rows"),
  ];
  return switchedSection(profile, "Build the profile table", draw);
}

export function appPanel({ draft: { root } }) {
  return card(
    fields(
      textField(root.at("description"), "Description"),
      listField(root.at("tags"), "Tags", {
        hint: "Words to search by. Commas between.",
        addsUp: true,
      }),
      choiceField(root.at("week_start"), "First day of a week", WEEKDAYS, { byDefault: "sunday" }),
      numberField(root.at("batch_days"), "Most days in one run", { placeholder: "7" }),
    ),
  );
}
