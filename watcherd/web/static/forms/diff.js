// Shows a change of the config file as a unified diff, which can be downloaded.

import { button, dialog, element } from "./dom.js";

const TONES = { "+": ".added", "-": ".removed", "@": ".dim" };

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/plain" }));
  element("a", [], { href, download: name }).click();
  setTimeout(URL.revokeObjectURL, 60_000, href);
}

export function diffOf(diff) {
  const toneOf = (line) => (/^(\+\+\+|---) /.test(line) ? ".dim" : (TONES[line[0]] ?? ""));
  const lines = diff.split(/(?<=\n)/).map((line) => element(`span${toneOf(line)}`, line));
  return element("pre.diff", lines, { tabIndex: 0, role: "region", ariaLabel: "Diff" });
}

// `remarks` are shown above the diff.
export function showDiff(diff, remarks) {
  const keep = button("Download", () => download("change.diff", diff), { className: "primary" });
  dialog(
    "Changes to the config file",
    [remarks, diff ? diffOf(diff) : element("p.dim", "Nothing changes.")],
    [diff && keep],
  );
}
