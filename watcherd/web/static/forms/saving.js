// The bar that saves a draft, shows its diff, and asks before unsaved edits are left behind.

import { call } from "../api.js";
import { showConflict } from "./conflict.js";
import { showDiff } from "./diff.js";
import { actions, button, dialog, element, fill, note, report } from "./dom.js";

// `locked` is why the file cannot be saved, if so. `goTo(path)` shows the setting that has a fault.
export function saveBar({ draft, url, locked, goTo }) {
  const [state, output] = [element("b", [], { role: "status" }), element("div.outcome")];
  const say = (text, tone = "good") => fill(output, note(tone, text));
  const remarks = ({ effects, unchecked }) => [
    effects.map((text) => note("idle", text)),
    unchecked.map((text) => note("warning", text)),
  ];

  async function send(isDryRun) {
    const definition = draft.own;
    try {
      const body = { definition, key: draft.key };
      const reply = await (isDryRun ? call(`${url}/check`, body) : call(url, body, "PUT"));
      if (isDryRun && reply.diff === null) return note("warning", reply.message);
      if (isDryRun) {
        showDiff(reply.diff, [reply.locked && note("warning", reply.locked.text), remarks(reply)]);
        return [];
      }
      draft.markSaved(definition, reply.key);
      return [note("good", reply.message), remarks(reply)];
    } catch (error) {
      return explain(error);
    }
  }

  async function explain(error) {
    const { diff, faults } = error.reply ?? {};
    const newest = error.status === 409 && (await call(url));
    if (newest && newest.key !== draft.key) {
      showConflict(draft, newest, say);
      return note(
        "bad",
        "Someone else has saved a change, so yours is not saved. Try again to combine the two.",
      );
    }
    if (diff) showDiff(diff, note("warning", error.message));
    if (!faults?.length) return note("bad", error.message);
    const link = (path) =>
      goTo && path.length > 0 && button("Show", () => goTo(path), { className: "small" });
    const place = (path) =>
      path.map((part) => (Number.isInteger(part) ? part + 1 : part)).join(" › ");
    return faults.map(({ path, message }) =>
      note("bad", [path.length > 0 && [element("b", place(path)), ": "], message, " ", link(path)]),
    );
  }

  const submit = (isDryRun) => report(output, "Checking…", () => send(isDryRun));
  const buttons = [
    button("Discard", () => draft.isEdited && askToDiscard(draft, output)),
    button("Show as a diff", () => draft.isEdited && submit(true), {
      className: locked ? "primary" : "",
    }),
    !locked && button("Save", () => draft.isEdited && submit(false), { className: "primary" }),
  ].filter(Boolean);

  // They are not `disabled`, since the one that was pressed would lose the keyboard's focus.
  const update = () => {
    state.textContent = draft.isEdited ? "Unsaved edits" : "No unsaved edits";
    for (const one of buttons) one.ariaDisabled = String(!draft.isEdited);
    if (draft.isEdited && output.querySelector(".good")) fill(output, []);
  };
  update();
  draft.addEventListener("edit", update);
  addEventListener("beforeunload", (event) => draft.isEdited && event.preventDefault());
  addEventListener("keydown", (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!document.querySelector("dialog[open]")) buttons.at(-1).click();
  });
  const hide = () => {
    fill(output, []);
    buttons.at(-1).focus();
  };
  const row = element("div.row", [
    actions(state, button("Hide messages", hide, { className: "quiet" })),
    actions(buttons),
  ]);
  return element("section.save-bar", [output, row], { ariaLabel: "Saving" });
}

function askToDiscard(draft, output) {
  const discard = () => {
    draft.replace(draft.saved);
    fill(output, []);
  };
  const warning = element("p", "Everything that you have typed since the last save is lost.");
  dialog(
    "Discard your edits?",
    warning,
    [button("Discard", discard, { className: "primary" })],
    "Keep editing",
  );
}
