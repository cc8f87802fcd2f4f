// Shows what an expression gives on real rows.

import { call } from "../api.js";
import { counted, element, note, report, table } from "../forms/dom.js";

export const STARTING_SPARK = "Starting Spark. This takes a few seconds…";

// Returns a function that promises a process's names, and fetches them once. If they cannot be
// fetched, none is offered and the next call tries again.
export function vocabulary(app, process) {
  let fetched;
  const none = () => ((fetched = undefined), { columns: {}, functions: {} });
  return () => (fetched ??= call(`/api/apps/${app}/expressions/${process}/names`).catch(none));
}

export function showTrial(output, url, body) {
  return report(output, STARTING_SPARK, async () => outcome(await call(url, body)));
}

function outcome({ type, rows_tried, nulls, failed_casts, failing_inputs, headings, rows }) {
  if (!rows_tried) return note("good", `Type ${type}. There are no rows to try it on yet.`);
  const summary = `Type ${type}. ${counted(rows_tried, "row")} tried: ${nulls.toLocaleString("en")} null.`;
  const warning = [
    `${summary} ${counted(failed_casts, "failed cast")}: a value that a cast cannot take becomes null.`,
    failing_inputs.map((text) => ["\n", element("code", text)]),
  ];
  return [
    failed_casts ? note("warning", warning) : note("good", summary),
    table(headings, rows, "Values"),
  ];
}
