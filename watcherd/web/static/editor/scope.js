// What a process's expressions may name, and how they are previewed, given the unsaved edits.

import { asList, asText, idOf, isSection, withKey } from "../forms/values.js";
import { showTrial, vocabulary } from "../sql/trial.js";

const vocabularies = new Map(); // by process

// With `column`, the expression is that mapping entry's, and sees only the entries before it.
export function scopeOf({ app, url, process, section, draft }, column) {
  if (!vocabularies.has(process)) vocabularies.set(process, vocabulary(app, process));
  const ownNames = (key, idKey, about) =>
    asList(section.at(key).own)
      .filter((item) => idOf(item, idKey))
      .map((item) => [asText(item[idKey]), asText(item.label) || about]);
  return {
    async names() {
      const { columns, functions } = await vocabularies.get(process)();
      const own = [
        ownNames("mapping", "name", "mapped"),
        ownNames("mapping", "target", "mapped"),
        ownNames("joins", "alias", "join"),
      ];
      return { columns: { ...columns, ...Object.fromEntries(own.flat()) }, functions };
    },
    preview: (output, expression) =>
      showTrial(output, `${url}/draft/${process}/try`, {
        definition: withoutFilters(draft.own, process),
        expression,
        column,
      }),
  };
}

// A preview applies no filter, so one that is still half typed must not get in its way.
function withoutFilters(definition, process) {
  const section = definition[process];
  if (!isSection(section)) return definition;
  return withKey(
    definition,
    process,
    withKey(section, process === "connector" ? "profile" : "filters", undefined),
  );
}
