// The page that edits an app. Its processes share one draft, so moving among them loses nothing.

import { call } from "../api.js";
import { element, fill, note } from "../forms/dom.js";
import { saveBar } from "../forms/saving.js";
import { asList, asSection } from "../forms/values.js";
import { filtersPanel } from "./filters.js";
import { mappingGrid } from "./grid.js";
import { AppDraft } from "./inheriting.js";
import { joinsPanel } from "./joins.js";
import { mappingTools } from "./mapping_tools.js";
import { scopeOf } from "./scope.js";
import { appPanel, auditPanel, connectorPanel, outputPanel, profilePanel } from "./settings.js";

const root = document.getElementById("editor");
const { app } = root.dataset;
const url = `/api/apps/${app}`;
const choices = JSON.parse(root.dataset.choices);

const ENRICH = {
  options: {
    expand: (value) => (typeof value === "boolean" ? { enabled: value } : asSection(value)),
  },
  panels: {
    joins: joinsPanel,
    mapping: (page, column) => mappingGrid(page, (redraw) => mappingTools(page, redraw), column),
    filters: filtersPanel,
    output: outputPanel,
  },
  first: "mapping",
};
const SECTIONS = {
  ...Object.fromEntries(["event", "product", "session", "visitor"].map((name) => [name, ENRICH])),
  connector: {
    options: { isSwitch: true },
    panels: {
      settings: connectorPanel,
      mapping: (page, column) => mappingGrid(page, () => [], column),
      profile: profilePanel,
    },
  },
  audit: { options: { isSwitch: true }, panels: { settings: auditPanel } },
  app: { panels: { settings: appPanel } },
};

// The place is in the address after `#`, like `#session/filters`, so that Back returns to it.
function placeInAddress() {
  const [asked, tab] = location.hash.slice(1).split("/");
  const process = choices.sections.includes(asked) ? asked : choices.sections[0];
  const { panels, first = "settings" } = SECTIONS[process];
  return { process, tab: Object.hasOwn(panels, tab) ? tab : first };
}

function links(className, label, names, current, hrefOf) {
  const link = (name) =>
    element("a", name, { href: hrefOf(name), ariaCurrent: name === current ? "page" : null });
  return element(`nav.${className}`, names.map(link), { ariaLabel: label });
}

function draw(view, draft, column) {
  const { process, tab } = placeInAddress();
  const { panels, options } = SECTIONS[process];
  const page = { app, url, choices, draft, process, section: draft.root.at(process, options) };
  Object.assign(page, { scope: scopeOf(page), scopeAt: (name) => scopeOf(page, name) });
  const tabs = Object.keys(panels);
  const hadFocus = document.activeElement.closest("#editor nav")?.ariaLabel;
  const isOff =
    process === "connector"
      ? [undefined, false].includes(page.section.value)
      : page.section.at("enabled").value === false;
  const switchTab = tabs.includes("output") ? "output" : "settings";
  fill(view, [
    element("div.row", [
      links(
        "switch",
        "Process",
        choices.sections,
        process,
        (name) => `#${name}/${SECTIONS[name] === SECTIONS[process] ? tab : ""}`,
      ),
      tabs.length > 1 && links("switch", "Part", tabs, tab, (name) => `#${process}/${name}`),
    ]),
    isOff &&
      tab !== switchTab &&
      note("warning", `The ${process} process is off. Turn it on under ${switchTab}.`),
    !(isOff && process === "connector" && tab !== switchTab) && panels[tab](page, column),
  ]);
  if (hadFocus) view.querySelector(`nav[aria-label=${hadFocus}] [aria-current]`).focus();
}

// Running and deploying take the app as it is saved, so they wait for a save.
function holdWhileEdited(draft, bar) {
  for (const control of document.querySelectorAll("[data-needs-save]")) {
    const hold = (event) => {
      if (!draft.isEdited) return;
      event.preventDefault();
      event.stopPropagation();
      fill(
        bar.querySelector(".outcome"),
        note("warning", "Save first: that takes the app as it is saved."),
      );
    };
    control.addEventListener("click", hold);
  }
}

// Shows the setting at a fault's path, such as ["event", "filters", 0, "left"].
function goTo(view, draft, [process, part, index]) {
  const tab = part?.startsWith("default_filters")
    ? "filters"
    : part === "enabled"
      ? "output"
      : part;
  const entry = part === "mapping" && asList(draft.own[process]?.mapping)[index];
  history.pushState(
    null,
    "",
    `#${choices.sections.includes(process) ? process : "app"}/${tab ?? ""}`,
  );
  draw(view, draft, entry ? (entry.name ?? entry.target) : undefined);
  const item = view.querySelector(
    `[aria-label="${part === "joins" ? "Join" : "Filter"} ${Number(index) + 1}"]`,
  );
  (
    item?.querySelector("input, select, textarea") ?? view.querySelector("nav [aria-current]")
  ).focus();
}

async function start() {
  const loaded = await call(`${url}/definition`);
  const [draft, view] = [new AppDraft(loaded), element("div.stack")];
  const { locked } = loaded;
  const bar = saveBar({
    draft,
    url: () => `${url}/definition`,
    locked,
    goTo: (path) => goTo(view, draft, path),
  });
  fill(root, [locked && note("warning", locked.text), view, bar]);
  draw(view, draft);
  draft.addEventListener("replace", () => draw(view, draft));
  draft.addEventListener("save", () =>
    view.querySelectorAll(".tag.edited").forEach((tag) => tag.remove()),
  );
  addEventListener("hashchange", ({ oldURL }) => {
    if (location.hash === "#main")
      history.replaceState(null, "", oldURL); // the link that skips the header
    else draw(view, draft);
  });
  holdWhileEdited(draft, bar);
}

start().catch((error) => fill(root, note("bad", error.message)));
