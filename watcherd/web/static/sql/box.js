// A box for Spark SQL: the Ace editor, with completion that changes nothing unless it is chosen.

import { element } from "../forms/dom.js";

ace.config.set("useStrictCSP", true); // its styles come from ace.css
const { Autocomplete } = ace.require("ace/autocomplete");

// These are whole words, so no list of names opens over the page for them.
const KEYWORD =
  /^(and|as|between|case|distinct|else|end|false|[ir]?like|in|is|not|null|or|then|true|when)$/i;
const OPTIONS = {
  mode: "ace/mode/sql",
  maxLines: 12,
  wrap: true,
  indentedSoftWrap: false,
  showGutter: false,
  showPrintMargin: false,
  highlightActiveLine: false,
  highlightSelectedWord: false,
  behavioursEnabled: false, // it would add closing brackets and quotes
  enableAutoIndent: false,
  enableMobileMenu: false,
  useWorker: false,
  newLineMode: "unix",
  enableBasicAutocompletion: true,
  enableLiveAutocompletion: true,
};
// Tab must leave the box, as it leaves any field. The others load parts of Ace that are not served.
const UNWANTED_COMMANDS = [
  ...["indent", "outdent", "expandSnippet", "find", "replace", "gotoline", "showSettingsMenu"],
  ...["openCommandPalette", "goToNextError", "goToPreviousError"],
];
const editors = new Set();

// `names()` promises the columns and functions to offer. `onRun` is called on Ctrl+Enter.
export function sqlBox({ label, names, placeholder = "", minLines = 1, onInput, onRun }) {
  const container = element("div.sql");
  const editor = ace.edit(container, {
    ...OPTIONS,
    minLines,
    placeholder,
    textInputAriaLabel: label,
  });
  let isSetByProgram = false;
  editor.renderer.setScrollMargin(5, 5);
  editor.renderer.setPadding(9);
  editor.commands.removeCommands(Object.fromEntries(UNWANTED_COMMANDS.map((name) => [name, name])));
  if (onRun)
    editor.commands.addCommand({ name: "run", bindKey: "Ctrl-Enter|Cmd-Enter", exec: onRun });
  editor.textInput.setAriaLabel();
  container.dataset.label = label; // Ace adds the cursor's row to its own
  editor.on("change", () => {
    if (isSetByProgram) return;
    onInput?.(editor.getValue());
    container.dispatchEvent(new Event("input", { bubbles: true }));
  });
  editor.once("focus", names);
  offerNames(editor, names);
  editors.add(editor);
  setTimeout(destroyRemoved);
  return {
    container,
    focus: () => editor.focus(),
    get text() {
      return editor.getValue();
    },
    set text(value) {
      isSetByProgram = true;
      editor.session.setValue(value);
      editor.navigateFileEnd();
      isSetByProgram = false;
    },
  };
}

// Ace listens to the window for each box, so one that has left the page must be destroyed.
function destroyRemoved() {
  for (const editor of editors) {
    if (!editor.container.isConnected && editors.delete(editor)) editor.destroy();
  }
}

// The list opens with nothing selected, so Enter is a new line until an arrow key picks a name.
function offerNames(editor, names) {
  const list = Autocomplete.for(editor);

  async function getCompletions(_, session, { row, column }, word, done) {
    const isQuoted = /string|comment/.test(session.getTokenAt(row, column)?.type);
    const known = isQuoted || KEYWORD.test(word) ? [] : completions(await names());
    const matching = known.filter(({ value }) => value.toLowerCase().includes(word.toLowerCase()));
    done(null, editor.isFocused() ? matching : []);
  }

  editor.completers = [{ getCompletions, identifierRegexps: [/[\w.]/] }];
  list.autoSelect = false;
  list.keyboardHandler.bindKey("Tab", () => list.insertMatch());
  editor.commands.on("afterExec", ({ command }) => {
    list.autoSelect = false; // Ctrl+Space turns it on
    const { row, column } = editor.getCursorPosition();
    const [word] = editor.session
      .getLine(row)
      .slice(0, column)
      .match(/[\w.]*$/);
    // Ace would close it a moment later, and miss the next word of someone who types fast.
    const hasEnded = command.name === "insertstring" && !word;
    if (list.activated && (hasEnded || KEYWORD.test(word))) list.detach();
  });
}

function completions({ columns, functions }) {
  return [
    ...Object.entries(columns).map(([name, meta]) => ({
      value: name,
      meta,
      score: 1000 - name.length,
    })),
    ...Object.entries(functions).map(([name, meta]) => ({
      value: `${name}(`,
      caption: `${name}()`,
      meta,
      score: 1000 - name.length,
    })),
  ];
}
