// The form for a job.

import { append, drawn, removeButton } from "../forms/lists.js";
import { actions, button, element, fill } from "../forms/dom.js";
import { choiceField, field, listField, numberField, textField } from "../forms/fields.js";
import { asList, asSection, asText, isSection, withKey } from "../forms/values.js";
import { card, fields, fieldsOf, onlyOne, placed } from "./places.js";

const MODES = [
  ["replace_range", "Replace the dates that it runs"],
  ["drop_and_replace", "Drop all other dates too"],
];
const TRIGGERS = {
  watcher: "A watcher fires",
  cron: "At a set time",
  app: "After an app",
  job: "After a job",
};
const SPANS = { trigger: "The trigger's", last_days: "The last few days", from: "A fixed range" };

export function jobForm(choices) {
  // It starts as the job that the app has by itself, since a first job replaces that one.
  function start(query) {
    const apps = Object.keys(choices.apps);
    const app = apps.find((one) => one === query.get("app")) ?? onlyOne(apps);
    const watcher = choices.apps[app]?.is_implied && choices.apps[app].watcher;
    return withKey({ app }, "triggers", watcher ? [{ watcher }] : undefined);
  }

  function draw({ root }, nameField) {
    const [put, processes] = [fieldsOf(root), element("div")];
    const app = put(choiceField, "app", "App", Object.keys(choices.apps));
    const drawProcesses = () =>
      fill(
        processes,
        put(processesField, "processes", "Processes", choices.apps[root.own.app]?.processes ?? []),
      );
    app.addEventListener("input", drawProcesses);
    drawProcesses();
    return [
      card(
        "Job",
        fields(
          nameField,
          app,
          put(choiceField, "runtime", "Runtime", [["", "The app's"], ...choices.runtimes]),
          put(choiceField, "mode", "Mode", MODES, {
            byDefault: "replace_range",
            hint: "A job that drops has no triggers, and asks each time.",
          }),
          put(textField, "description", "Description"),
          put(listField, "tags", "Tags", { hint: "Words to filter runs by. Commas between." }),
        ),
        processes,
      ),
      placed(card("Triggers", triggerList(root.at("triggers"), choices)), ["triggers"]),
      placed(card("Dates", datesFields(root.at("dates", { isSwitch: true }))), ["dates"]),
    ];
  }

  return { start, draw, pageOf: (draft) => `/apps/${draft.own.app}` };
}

// A process that the file names is offered even if the app lacks it, and keeps its spelling.
function processesField(setting, label, known) {
  const written = [setting.saved, setting.own].flatMap(asList);
  const spelled = (name) => written.find((one) => asText(one).toLowerCase() === name) ?? name;
  const names = [...new Set([...known.map(spelled), ...written])];
  const boxes = names.map(() => element("input", [], { type: "checkbox" }));
  const oninput = () => {
    const ticked = names.filter((_, index) => boxes[index].checked);
    setting.setList([...new Set([...written.filter((one) => ticked.includes(one)), ...ticked])]);
  };
  const group = element(
    "div.checks",
    names.map((name, index) => element("label.check", [boxes[index], asText(name)])),
    { oninput },
  );
  const show = () =>
    names.forEach((name, index) => (boxes[index].checked = asList(setting.own).includes(name)));
  return field(
    setting,
    label,
    group,
    show,
    "With none ticked it runs them all, also those that the app gets later.",
  );
}

function triggerList(list, choices) {
  const holder = element("div.stack");
  drawn(holder, (redraw) => {
    const add = ([kind, words]) =>
      button(
        words,
        () => {
          const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
          append(list, kind === "cron" ? { cron: "0 6 * * *", timezone } : { [kind]: null });
          redraw(`Trigger ${asList(list.own).length}`);
        },
        { ariaLabel: `Add a trigger: ${words}` },
      );
    return [
      asList(list.own).map((_, index) => trigger(list, index, choices, redraw)),
      !asList(list.own).length &&
        element("p.dim", "With no trigger, it runs only when it is asked to."),
      actions(element("span.dim", "Add:"), Object.entries(TRIGGERS).map(add)),
    ];
  });
  return holder;
}

function trigger(list, index, choices, redraw) {
  const [setting, name] = [list.item(index), `Trigger ${index + 1}`];
  const put = fieldsOf(setting, ["triggers", index]);
  const written = Object.keys(TRIGGERS).filter((key) => key in asSection(setting.own));
  const kind =
    written.find((key) => setting.own[key] !== null) ??
    written[0] ??
    (setting.own?.timezone ? "cron" : "watcher");
  const suggestions = [...new Set(Object.values(choices.apps).flatMap((app) => app.processes))];
  const process = () =>
    put(textField, "process", "Process", {
      suggestions,
      placeholder: "All",
      hint: "Start as soon as this one succeeds.",
    });
  const parts = {
    watcher: () => put(choiceField, "watcher", "Watcher", choices.watchers),
    cron: () => [
      put(textField, "cron", "Time", {
        hint: "Minute, hour, day, month and weekday, as in 0 6 * * mon.",
      }),
      put(textField, "timezone", "Time zone", { suggestions: choices.zones }),
    ],
    app: () => [put(choiceField, "app", "Earlier app", Object.keys(choices.apps)), process()],
    job: () => [put(choiceField, "job", "Earlier job", choices.jobs), process()],
  };
  const title = element("div.row", [
    element("h3", TRIGGERS[kind]),
    removeButton(list, index, name.toLowerCase(), redraw),
  ]);
  return placed(
    element("section.nested.stack", [title, fields(parts[kind]())], { ariaLabel: name }),
    ["triggers", index],
  );
}

function datesFields(dates) {
  const [put, holder] = [fieldsOf(dates, ["dates"]), fields()];
  const kindOf = (value) =>
    !isSection(value) ? "trigger" : value.last_days == null ? "from" : "last_days";
  const select = element(
    "select",
    Object.entries(SPANS).map(([value, text]) => new Option(text, value)),
  );
  const show = () => (select.value = kindOf(dates.own));
  const choice = field(
    dates,
    "Dates to run",
    select,
    show,
    "For a set time, the trigger's is the day before.",
  );
  const parts = {
    trigger: () => [],
    last_days: () => put(numberField, "last_days", "Days", { hint: "They end yesterday." }),
    from: () =>
      [
        ["from", "From"],
        ["to", "To"],
      ].map(([key, label]) => put(textField, key, label, { placeholder: "Such as 2026-03-01" })),
  };
  select.oninput = () => {
    const blank = { last_days: { last_days: 7 }, from: {} }[select.value];
    dates.set(select.value === kindOf(dates.saved) ? dates.saved : blank);
    while (choice.nextSibling) choice.nextSibling.remove();
    choice.after(...[parts[select.value]()].flat());
  };
  return fill(holder, [choice, parts[select.value]()]);
}
