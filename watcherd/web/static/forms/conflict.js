// Offers the ways forward when someone else has saved since the draft was loaded.

import { button, counted, dialog, element, note, table } from "./dom.js";
import { merge } from "./merge.js";
import { asText, isSame } from "./values.js";

const shown = (value) => (value === undefined ? "(not set)" : asText(value));

// `newest` is the reply to a fresh GET. Nothing is saved here: `say` tells the user what is next.
export function showConflict(draft, newest, say) {
  const { merged, changes, clashes } = merge(draft.saved, draft.own, newest.definition);
  const start = (own, words) => () => {
    draft.load(newest, own);
    say(words);
  };
  const theirs = changes.map(({ where, base, theirs }) => [where, shown(base), shown(theirs)]);
  const both = clashes.map(({ where, mine, theirs }) => [where, shown(theirs), shown(mine)]);
  const content = [
    element("p", "Nothing was saved, and your edits are still on this page."),
    !isSame(draft.inherited, newest.inherited) && element("p", "Its template has changed."),
    changes.length > 0 && table(["They changed", "From", "To"], theirs, "Their changes"),
    clashes.length > 0 && [
      note(
        "warning",
        `You both changed ${counted(clashes.length, "setting")}. If you combine, yours is kept.`,
      ),
      table(["You both changed", "Theirs", "Yours"], both, "Changed by both"),
    ],
  ];
  dialog("Someone else has saved a change", content, [
    button("Discard my edits", start(newest.definition, "This is the config file as it is now.")),
    button(
      "Combine both",
      start(merged, "Their changes and yours are combined. Look them over, then save."),
      {
        className: "primary",
      },
    ),
  ]);
}
