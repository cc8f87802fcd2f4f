// What the lists of items, such as joins and triggers, share: moving, removing and redrawing.

import { button, fill } from "./dom.js";
import { asList } from "./values.js";

const CONTROLS = "button, input, select, textarea";

// Fills `parent` with what `draw` makes, and returns a function that does so again. That gives
// the focus to the control with the given label, or else to the one in the place that had it.
export function drawn(parent, draw) {
  const controls = () => [...parent.querySelectorAll(CONTROLS)];
  function redraw(label) {
    const place = controls().indexOf(document.activeElement);
    fill(parent, draw(redraw));
    const named =
      label &&
      parent.querySelector(
        `[aria-label="${CSS.escape(label)}"], [data-label="${CSS.escape(label)}"]`,
      );
    const next =
      named && !named.matches(CONTROLS) ? named.querySelector("input, select, textarea") : named;
    if (next || place >= 0) (next || controls()[place] || controls().at(-1))?.focus();
  }
  fill(parent, draw(redraw));
  return redraw;
}

export const append = (list, item) => list.setList([...asList(list.own), item]);

export function removeButton(list, index, name, redraw) {
  const remove = () => {
    list.setList(asList(list.own).toSpliced(index, 1));
    redraw();
  };
  return button("Remove", remove, { ariaLabel: `Remove ${name}` });
}

// `nameAt(index)` is what the item is called once it is there. `canPass(item)` says which items
// have a place of their own in the order.
export function moveButtons(list, index, nameAt, redraw, canPass = () => true) {
  const items = asList(list.own);
  const before = items.findLastIndex((item, at) => at < index && canPass(item));
  const after = items.findIndex((item, at) => at > index && canPass(item));
  return [
    ["↑", "up", before],
    ["↓", "down", after],
  ].map(([arrow, way, other]) => {
    const move = () => {
      if (other < 0) return;
      const now = asList(list.own);
      list.setList(now.with(index, now[other]).with(other, now[index]));
      redraw(`Move ${nameAt(other)} ${way}`);
    };
    return button(arrow, move, {
      ariaLabel: `Move ${nameAt(index)} ${way}`,
      ariaDisabled: String(other < 0),
    });
  });
}
