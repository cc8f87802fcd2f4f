// A form's field for Spark SQL, which can be previewed on real rows.

import { button, element } from "../forms/dom.js";
import { field, setText } from "../forms/fields.js";
import { asText } from "../forms/values.js";
import { sqlBox } from "./box.js";

// `scope` has `names()` to complete and, if it can be previewed, `preview(output, text)`.
export function sqlField(setting, label, scope, { hint, placeholder, minLines } = {}) {
  const output = element("output.stack");
  const preview = () => (box.text.trim() ? scope.preview(output, box.text) : box.focus());
  const box = sqlBox({
    label,
    names: scope.names,
    placeholder: asText(setting.inherited) || placeholder,
    minLines,
    onInput: (text) => setText(setting, text),
    onRun: scope.preview && preview,
  });
  // The button is beside the box, because the list of names opens over what is below.
  const control = element("div.beside", [
    box.container,
    scope.preview && button("Preview", preview),
  ]);
  const made = field(setting, label, control, () => (box.text = asText(setting.value)), hint);
  made.append(output);
  return made;
}
