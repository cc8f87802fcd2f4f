// Reads and compares the JSON values of a definition. None of these changes its argument.

export function isSection(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export const isPlain = (value) => !isSection(value) && !Array.isArray(value);
export const asSection = (value) => (isSection(value) ? value : {});
export const asList = (value) => [value ?? []].flat();
export const valueAt = (section, key) => (Object.hasOwn(section, key) ? section[key] : undefined);

export function asText(value) {
  return typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);
}

// The order of a section's keys does not count.
export function isSame(one, other) {
  if (isPlain(one) || isPlain(other)) return one === other;
  const keys = Object.keys(one);
  if (isSection(one) !== isSection(other) || keys.length !== Object.keys(other).length)
    return false;
  return keys.every((key) => isSame(one[key], valueAt(other, key)));
}

// A value of undefined removes the key.
export function withKey(section, key, value) {
  const entries = Object.entries({ ...section, [key]: value });
  return Object.fromEntries(entries.filter(([, one]) => one !== undefined));
}

// A filter's keys take any letter case. These read them so, and find how one is written.
export function withLowerKeys(value) {
  const entries = Object.entries(asSection(value));
  return Object.fromEntries(entries.map(([key, one]) => [key.toLowerCase(), one]));
}
export const spellingOf = (key, value) =>
  Object.keys(asSection(value)).find((one) => one.toLowerCase() === key);

// Names in the config file take any letter case.
export const idOf = (entry, key) => asText(withLowerKeys(entry)[key]).toLowerCase();
