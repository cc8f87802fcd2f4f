// The page that creates an app, or creates or edits a watcher or a job.

import { call } from "../api.js";
import { element, fill, note } from "../forms/dom.js";
import { Draft } from "../forms/draft.js";
import { field } from "../forms/fields.js";
import { saveBar } from "../forms/saving.js";
import { Setting } from "../forms/setting.js";
import { appForm } from "./app.js";
import { jobForm } from "./job.js";
import { faultMarks } from "./places.js";
import { watcherForm } from "./watcher.js";

const root = document.getElementById("entry");
const { kind, name: savedName } = root.dataset;
const choices = JSON.parse(root.dataset.choices);

// The name is not part of a definition, but it is typed, discarded and saved with a new one.
class NamedDraft extends Draft {
  name = savedName;

  get isEdited() {
    return super.isEdited || (!this.key && this.name !== "");
  }

  discard() {
    if (!this.key) this.name = "";
    super.discard();
  }
}

function nameField(draft) {
  if (savedName) return [];
  const input = element("input", [], {
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
  });
  input.oninput = () => {
    draft.name = input.value.trim();
    draft.dispatchEvent(new Event("edit"));
  };
  const made = field(
    new Setting(() => undefined),
    "Name",
    input,
    () => (input.value = draft.name),
    "Later, only the config file can change it.",
  );
  made.dataset.path = "name";
  return made;
}

// The name goes into the address of a save, so it is checked before one.
function nameFaults({ name }) {
  const message = name
    ? "Use letters, digits, '_', '.' and '-', and start with a letter or digit."
    : "It needs a name.";
  return /^[A-Za-z0-9][\p{L}\p{N}_.-]{0,99}$/u.test(name) ? [] : [{ path: ["name"], message }];
}

try {
  const form = await { app: appForm, watcher: watcherForm, job: jobForm }[kind](choices);
  const urlOf = (name) => `/api/${kind}s/${encodeURIComponent(name)}/definition`;
  const blank = () => ({
    definition: form.start(new URLSearchParams(location.search)),
    locked: choices.locked,
  });
  const loaded = savedName ? await call(urlOf(savedName)) : blank();
  if (loaded.locked?.cause === "script") throw new Error(loaded.locked.text);

  const [draft, view] = [new NamedDraft(loaded), element("div.stack")];
  const marks = faultMarks(view);
  const draw = () => {
    const titles = () => [...view.querySelectorAll("summary")];
    const opened = titles()
      .filter((one) => one.parentNode.open)
      .map((one) => one.textContent);
    fill(view, form.draw(draft, nameField(draft), marks));
    for (const one of titles()) one.parentNode.open ||= opened.includes(one.textContent);
  };
  const bar = saveBar({
    draft,
    url: () => urlOf(draft.name),
    locked: loaded.locked,
    goesLive: true,
    ownFaults: () => nameFaults(draft),
    onFaults: marks.showFirst,
    goTo: marks.goTo,
    onSaved({ message }) {
      if (savedName) return;
      sessionStorage.toast = message;
      location.assign(form.pageOf(draft));
    },
  });
  fill(root, [loaded.locked && note("warning", loaded.locked.text), view, bar]);
  draw();
  draft.addEventListener("replace", draw);
} catch (error) {
  fill(root, note("bad", error.message));
}
