// A box for Spark SQL: the Ace editor, with completion that changes nothing unless it is chosen.

import { element } from "../forms/dom.js";

ace.config.set("useStrictCSP", true); // its styles come from ace.css
const { Autocomplete } = ace.require("ace/autocomplete");

// These end a phrase, so no list opens over the page for them.
const KEYWORDS = new Set(
  "and as between case distinct else end false ilike in is like not null or rlike then true when".split(" "),
);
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
// Tab leaves the box, as it leaves any field. The others would load parts of Ace that are not served.
const UNWANTED_COMMANDS = [
  ...["indent", "outdent", "expandSnippet", "find", "replace", "gotoline", "showSettingsMenu"],
  ...["openCommandPalette", "goToNextError", "goToPreviousError"],
];

// `names()` promises the columns and functions to offer. `onRun` is called on Ctrl+Enter.
export function sqlBox({ label, names, placeholder = "", minLines = 1, onInput, onRun }) {
  const container = element("div.sql");
  const editor = ace.edit(container, { ...OPTIONS, minLines, placeholder, textInputAriaLabel: label });
  let isSetByProgram = false;
  editor.renderer.setScrollMargin(5, 5);
  editor.renderer.setPadding(9);
  editor.commands.removeCommands(Object.fromEntries(UNWANTED_COMMANDS.map((name) => [name, name])));
  if (onRun) editor.commands.addCommand({ name: "run", bindKey: "Ctrl-Enter|Cmd-Enter", exec: onRun });
  editor.textInput.setAriaLabel();
  container.dataset.label = label; // Ace adds the cursor's row to its own
  editor.on("change", () => {
    if (isSetByProgram) return;
    onInput?.(editor.getValue());
    container.dispatchEvent(new Event("input", { bubbles: true }));
  });
  editor.once("focus", names);
  offerNames(editor, names);
  return {
    container,
    focus: () => editor.focus(),
    get text() { return editor.getValue(); },
    set text(value) {
      isSetByProgram = true;
      editor.session.setValue(value);
      editor.navigateFileEnd();
      isSetByProgram = false;
    },
  };
}

// The list opens with nothing selected, so Enter is a new line until an arrow key picks a name.
function offerNames(editor, names) {
  const list = Autocomplete.for(editor);
  const offerOnly = () => Object.assign(list, { autoSelect: false, autoInsert: false, exactMatch: false });
  offerOnly();
  editor.commands.on("afterExec", offerOnly); // Ctrl+Space selects the first name, but only once
  list.keyboardHandler.bindKey("Tab", () => list.insertMatch());

  const isWanted = (session, { row, column }, word) =>
    !KEYWORDS.has(word.toLowerCase()) && !/string|comment/.test(session.getTokenAt(row, column)?.type);
  const getCompletions = async (_, session, position, word, done) => {
    const found = isWanted(session, position, word) ? completions(await names()) : [];
    done(null, editor.isFocused() ? found : []);
  };
  editor.completers = [{ getCompletions, identifierRegexps: [/[\w.]/] }];
  editor.commands.on("afterExec", () => {
    const { row, column } = editor.getCursorPosition();
    const word = editor.session.getLine(row).slice(0, column).match(/[\w.]*$/)[0];
    if (list.activated && list.autoShown && KEYWORDS.has(word.toLowerCase())) list.detach();
  });
}

function completions({ columns, functions }) {
  return [
    ...Object.entries(columns).map(([name, meta]) => ({ value: name, meta, score: 1000 - name.length })),
    ...Object.entries(functions).map(([name, meta]) => ({
      value: `${name}(`,
      caption: `${name}()`,
      meta,
      score: 1000 - name.length,
    })),
  ];
}
