// The Mapping page's box for trying an expression.

import { call } from "./api.js";
import { note, report } from "./forms/dom.js";
import { sqlBox } from "./sql/box.js";
import { STARTING_SPARK, showTrial, vocabulary } from "./sql/trial.js";

const form = document.getElementById("trial");
const { app, process, example } = form.dataset;
const output = form.querySelector("output");
const box = sqlBox({
  label: "Try an expression",
  names: vocabulary(app, process),
  placeholder: example,
  minLines: 2,
  onRun: () => form.requestSubmit(),
});
output.before(box.container);

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const action = event.submitter?.value ?? "try";
  const [url, body] = [
    `/api/apps/${app}/expressions/${process}/${action}`,
    { expression: box.text },
  ];
  if (!box.text.trim()) box.focus();
  else if (action === "try") showTrial(output, url, body);
  else report(output, STARTING_SPARK, async () => note("good", (await call(url, body)).message));
});
