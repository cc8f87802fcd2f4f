// Shows how the watcher that is being typed reads the newest names in its folder.

import { call } from "../api.js";
import { button, counted, element, fill, note } from "../forms/dom.js";

const PAUSE_MS = 250;
const KINDS = [
  ["refused", "bad", "refused, and never loaded"],
  ["parsed", "good", "recognised"],
  ["ignored", "idle", "ignored"],
];
// Each text in these would be another folder to list, so they count once they are left.
const FOLDERS = '[data-path="path"] input, [data-path="history.path"] input';

// Returns the panel, and its gist for a narrow screen.
export function namesPanel(draft, marks) {
  const [status, body] = [element("p.dim", [], { role: "status" }), element("div.stack")];
  const gist = element("p.card.gist", [], { ariaHidden: "true" });
  let [timer, asked, newest] = [null, null, 0];

  async function refresh(listAgain = false) {
    clearTimeout(timer);
    const { connection, path, report_suite, frequency, naming, history } = draft.own;
    const definition = { connection, path, report_suite, frequency, naming, history };
    if (JSON.stringify(definition) === asked && !listAgain) return;
    asked = JSON.stringify(definition);
    const own = ++newest;
    const ask = (isHistory) =>
      call("/api/names/preview", {
        definition,
        name: draft.key && draft.name,
        history: isHistory,
        list_again: listAgain,
      }).catch((error) => error);
    const slow = setTimeout(() => own === newest && (status.textContent = "Listing…"), 500);
    const [feed, past] = connection ? await Promise.all([ask(false), history && ask(true)]) : [];
    clearTimeout(slow);
    if (own !== newest) return;
    marks.show(feed?.reply?.faults ?? [], "naming");
    status.textContent = feed ? summary(feed) : "Choose a connection to see its files.";
    fill(gist, feed?.names && gistOf(feed.names));
    const hasPast = past && past.message !== (feed.message ?? null);
    fill(body, [
      feed && readings(feed),
      hasPast && [element("h2", "History"), element("p.dim", summary(past)), readings(past)],
    ]);
  }

  const soon = () => {
    clearTimeout(timer);
    if (!document.activeElement.matches(FOLDERS)) timer = setTimeout(refresh, PAUSE_MS);
  };
  draft.addEventListener("edit", soon);
  addEventListener("change", ({ target }) => target.matches(FOLDERS) && refresh());
  addEventListener("focusin", soon);
  refresh();
  const title = element("div.row", [
    element("h2", "Newest names"),
    button("List again", () => refresh(true)),
  ]);
  const panel = element("section.card.item.names", [title, status, body], {
    ariaLabel: "Newest names",
    tabIndex: 0,
  });
  return { panel, gist };
}

function gistOf(names) {
  const [kind, tone] = KINDS.find(([kind]) => names[kind].length) ?? [];
  if (!kind) return [];
  const [{ path, meaning }] = names[kind];
  return [
    element(`code.badge.${tone}`, path.split("/").at(-1)),
    element("span.dim", meaning.split(/(?<=\.) (?=[A-Z])/)[0]),
  ];
}

function summary(reply) {
  if (reply instanceof Error) return "No names to show.";
  const { names, file_count: count, is_whole: isWhole, listed_at: listedAt } = reply;
  const time = new Date(listedAt).toLocaleTimeString([], { timeStyle: "short" });
  return [
    `${counted(count, "file")}${isWhole ? "" : " before the listing ran out of time"}, listed at ${time}.`,
    reply.read_count < count &&
      `Only the newest ${reply.read_count.toLocaleString("en")} are counted here.`,
    names.others_count > 0 && `Other watchers have ${names.others_count.toLocaleString("en")}.`,
    count > 0 && !names.parsed_count && "This watcher would load none.",
  ]
    .filter(Boolean)
    .join(" ");
}

function readings(reply) {
  if (reply instanceof Error) return note("warning", reply.message);
  return KINDS.filter(([kind]) => reply.names[kind].length).map(([kind, tone, words]) => {
    const title = element(
      "h3",
      element(
        `span.badge.${tone}`,
        `${reply.names[`${kind}_count`].toLocaleString("en")} ${words}`,
      ),
    );
    const rows = reply.names[kind].map(({ path, meaning }) =>
      element("li", [element("code", path), element("span.dim", meaning)]),
    );
    return element("div", [title, element("ul", rows)]);
  });
}
