// The bar that saves a draft, shows its diff, and asks before unsaved edits are left behind.

import { call } from "../api.js";
import { showConflict } from "./conflict.js";
import { diffOf, showDiff } from "./diff.js";
import { actions, button, dialog, element, fill, note, report } from "./dom.js";

// `url()` is the definition's address, and `locked` is why the file cannot be saved, if so. With
// `goesLive`, a save asks first. `ownFaults()` finds faults before anything is sent, `onFaults` is
// given those of each attempt, and `goTo(path, message)` shows the setting that has one.
export function saveBar({ draft, url, locked, goesLive, ownFaults, onFaults, goTo, onSaved }) {
  const [state, output] = [element("b", [], { role: "status" }), element("div.outcome")];
  const say = (text, tone = "good") => fill(output, note(tone, text));
  const remarks = ({ effects, unchecked }) => [
    effects.map((text) => note("idle", text)),
    unchecked.map((text) => note("warning", text)),
  ];

  async function check(body, address) {
    const reply = await call(`${address}/check`, body);
    if (reply.diff === null) return note("warning", reply.message);
    showDiff(reply.diff, [reply.locked && note("warning", reply.locked.text), remarks(reply)]);
    return [];
  }

  async function save(body, address) {
    const reply = await call(address, body, "PUT");
    draft.markSaved(body.definition, reply.key);
    onSaved?.(reply);
    return [note("good", reply.message), !goesLive && remarks(reply)];
  }

  // What is saved is what the question showed, even if more was typed during the check.
  async function askAndSave(body, address) {
    const reply = await call(`${address}/check`, body);
    if (reply.locked || reply.diff === "") return save(body, address);
    const agree = () => submit("Saving…", () => save({ ...body, go_live: true }, address));
    dialog(
      "Save, and go live now?",
      [remarks(reply), reply.diff && diffOf(reply.diff)],
      [button("Save and go live", agree, { className: "primary" })],
      "Keep editing",
    );
    return [];
  }

  async function explain(error) {
    const { diff, faults } = error.reply ?? {};
    const newest = error.status === 409 && (await call(url()).catch(() => null));
    if (newest && !draft.key) {
      return listFaults([{ path: ["name"], message: "This name is taken. Choose another." }]);
    }
    if (newest && newest.key !== draft.key) {
      showConflict(draft, newest, say);
      return note(
        "bad",
        "Someone else has saved a change, so yours is not saved. Try again to combine the two.",
      );
    }
    if (diff) showDiff(diff, note("warning", error.message));
    return faults?.length ? listFaults(faults) : note("bad", error.message);
  }

  function listFaults(faults) {
    onFaults?.(faults);
    const link = (path, message) =>
      goTo && path.length > 0 && button("Show", () => goTo(path, message), { className: "small" });
    const place = (path) =>
      path.map((part) => (Number.isInteger(part) ? part + 1 : part)).join(" › ");
    return faults.map(({ path, message }) =>
      note("bad", [
        path.length > 0 && [element("b", place(path)), ": "],
        message,
        " ",
        link(path, message),
      ]),
    );
  }

  const submit = (waiting, send) =>
    report(output, waiting, () => {
      const faults = ownFaults?.() ?? [];
      if (faults.length) return listFaults(faults);
      onFaults?.([]);
      return send({ definition: draft.own, key: draft.key }, url()).catch(explain);
    });
  const ifEdited = (send) => () => draft.isEdited && submit("Checking…", send);
  const buttons = [
    button("Discard", () => draft.isEdited && askToDiscard(draft, output)),
    button("Show as a diff", ifEdited(check), {
      className: locked ? "primary" : "",
    }),
    !locked && button("Save", ifEdited(goesLive ? askAndSave : save), { className: "primary" }),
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
    buttons.at(-1).focus({ preventScroll: true });
  };
  const row = element("div.row", [
    actions(state, button("Hide messages", hide, { className: "quiet" })),
    actions(buttons),
  ]);
  return element("section.save-bar", [output, row], { ariaLabel: "Saving" });
}

function askToDiscard(draft, output) {
  const discard = () => {
    draft.discard();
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
