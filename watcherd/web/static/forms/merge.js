// Puts one person's edits of a definition on top of another's.

import { asList, asSection, idOf, isSame, isSection, valueAt } from "./values.js";

const ID_KEYS = ["name", "alias", "target"];

// Returns the merged value, what they changed, and which of those places both changed. There,
// `mine` is taken. A place is `{where, base, mine, theirs}`.
export function merge(base, mine, theirs) {
  const [changes, clashes] = [[], []];

  function at(path, base, mine, theirs) {
    if (isSame(base, theirs)) return mine;
    const versions = [base, mine, theirs];
    // Removing a section clashes with any change inside it, so it is not taken apart.
    const canSplit = base === undefined ? theirs !== undefined : !versions.includes(undefined);
    const given = versions.filter((one) => one !== undefined);
    const idKey = canSplit && ID_KEYS.find((key) => given.every((one) => isKeyedBy(key, one)));
    if (idKey) return inList(path, idKey, versions.map(asList));
    if (canSplit && given.every(isSection)) return inSection(path, versions.map(asSection));
    const place = { where: path.join(" › "), base, mine, theirs };
    changes.push(place);
    if (isSame(base, mine)) return theirs;
    if (!isSame(mine, theirs)) clashes.push(place);
    return mine;
  }

  function inSection(path, versions) {
    const keys = new Set([versions[2], versions[1]].flatMap(Object.keys));
    const merged = (key) => at([...path, key], ...versions.map((one) => valueAt(one, key)));
    const entries = [...keys].map((key) => [key, merged(key)]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  function inList(path, idKey, versions) {
    const byId = versions.map((list) => new Map(list.map((item) => [idOf(item, idKey), item])));
    const [old, own, other] = byId.map((items) => [...items.keys()]);
    const shared = (ids) => ids.filter((id) => old.includes(id) && own.includes(id));
    const hasMoved = !isSame(shared(old), own.slice(0, shared(old).length));
    const [base, mine, theirs] = [old, own, other].map((ids) =>
      shared(ids)
        .filter((id) => other.includes(id))
        .join(", "),
    );
    if (theirs !== base) {
      const place = { where: [...path, "order"].join(" › "), base, mine, theirs };
      changes.push(place);
      if (hasMoved && mine !== theirs) clashes.push(place);
    }
    const order = hasMoved ? [own, other] : [other, own];
    const merged = (id) => at([...path, id], ...byId.map((items) => items.get(id)));
    return [...new Set(order.flat())].map(merged).filter((item) => item !== undefined);
  }

  return { merged: at([], base, mine, theirs), changes, clashes };
}

function isKeyedBy(key, list) {
  const ids = Array.isArray(list) && list.map((item) => idOf(item, key));
  return ids && ids.every(Boolean) && new Set(ids).size === ids.length;
}
