// Points at one place in a definition, so that a field can change it and nothing else.

import { asList, asSection, idOf, isSame, spellingOf, valueAt, withKey } from "./values.js";

export class Setting {
  #read;
  #write;
  #expand;
  #isSwitch;
  #isWhole;

  // `read` takes "own", "saved" or "inherited". `expand` spells out a section's short form. A
  // switch is a section that turns something on by being there, so it stays when it is empty.
  // A whole section replaces the inherited one, where any other is merged with it key by key.
  constructor(read, write, { expand = asSection, isSwitch = false, isWhole = false } = {}) {
    [this.#read, this.#write, this.#expand] = [read, write, expand];
    [this.#isSwitch, this.#isWhole] = [isSwitch, isWhole];
  }

  get own() {
    return this.#read("own");
  }
  get saved() {
    return this.#read("saved");
  }
  get inherited() {
    return this.#read("inherited");
  }
  get value() {
    return this.own ?? this.inherited ?? this.own;
  }
  get isEdited() {
    return !isSame(this.own, this.saved);
  }

  // Undefined removes the setting. An edit that is undone gives back the very value that was saved.
  set(value) {
    this.#write(isSame(value, this.saved) ? this.saved : value);
  }

  // Sets a list. The config file may have a list of one without its brackets.
  setList(items) {
    if (isSame(items, asList(this.saved))) this.#write(this.saved);
    else this.#write(items.length ? items : undefined);
  }

  at(key, options) {
    const read = (version) =>
      version === "inherited" && this.#isWhole && this.own
        ? undefined
        : valueAt(this.#expand(this.#read(version)), key);
    const write = (value) =>
      this.#setSection(withKey(this.#expand(this.#isWhole ? this.value : this.own), key, value));
    return new Setting(read, write, options);
  }

  // A key that may be written in any letter case, which it then keeps.
  atAnyCase(key, options) {
    return this.at(spellingOf(key, this.own) ?? key, options);
  }

  // An item of this list. It replaces the inherited item that has the same `idKey`.
  item(index, idKey) {
    const read = (version) =>
      version === "inherited"
        ? idKey && this.#find(version, idKey, idOf(read("own"), idKey) || null)
        : asList(this.#read(version))[index];
    const write = (value) => this.setList(asList(this.own).with(index, value));
    return new Setting(read, write, { isSwitch: true, isWhole: true });
  }

  // The item of this list whose `idKey` is `id`. It exists only while it has another key too, and
  // returns to its place if it is emptied and typed again.
  entry(idKey, id, options) {
    const read = (version) => this.#find(version, idKey, id.toLowerCase());
    let emptiedAt;
    const write = (value = {}) => {
      const [items, old] = [asList(this.own), read("own")];
      const isKept = Object.keys(value).some((key) => key !== idKey);
      const kept = isKept ? [{ [idKey]: read("saved")?.[idKey] ?? id, ...value }] : [];
      const place = old ? items.indexOf(old) : (emptiedAt ?? this.#savedPlace(idKey, id));
      emptiedAt = isKept ? undefined : place;
      this.setList(items.toSpliced(place, old ? 1 : 0, ...kept));
    };
    return new Setting(read, write, options);
  }

  // Where an item goes: after the last one that was saved above it, or else at the end.
  #savedPlace(idKey, id) {
    const [saved, own] = [this.saved, this.own].map((list) =>
      asList(list).map((item) => idOf(item, idKey)),
    );
    const place = saved.indexOf(id.toLowerCase());
    if (place < 0) return own.length;
    return own.findLastIndex((one) => saved.slice(0, place).includes(one)) + 1;
  }

  #find(version, idKey, id) {
    return asList(this.#read(version)).find((item) => idOf(item, idKey) === id);
  }

  #setSection(section) {
    const wasOff =
      this.#isSwitch && (this.saved === false || (this.saved === undefined && !this.inherited));
    if (!wasOff && isSame(section, this.#expand(this.saved))) this.#write(this.saved);
    else this.#write(this.#isSwitch || Object.keys(section).length ? section : undefined);
  }
}
