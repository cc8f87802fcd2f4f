// Holds a definition as it was saved and as it is edited.
//
// It fires "edit" after each change, "save" after a save, and "replace" when the fields must be
// drawn again.

import { Setting } from "./setting.js";
import { isSame } from "./values.js";

export class Draft extends EventTarget {
  // Takes the reply to a GET of the definition.
  constructor(loaded) {
    super();
    this.load(loaded);
    const write = (value) => {
      this.own = value;
      this.dispatchEvent(new Event("edit"));
    };
    this.root = new Setting((version) => this.versionOf(version), write, { isSwitch: true });
  }

  get isEdited() {
    return !isSame(this.own, this.saved);
  }

  // Takes "own", "saved" or "inherited".
  versionOf(version) {
    return this[version];
  }

  // Starts from another saved version, with `own` as the edited one.
  load({ definition, key, inherited }, own = definition) {
    Object.assign(this, { saved: definition, key, inherited });
    this.replace(own);
  }

  replace(own = this.own) {
    this.own = own;
    this.dispatchEvent(new Event("replace"));
    this.dispatchEvent(new Event("edit"));
  }

  discard() {
    this.replace(this.saved);
  }

  // What was typed while the save was under way stays an edit.
  markSaved(definition, key) {
    Object.assign(this, { saved: definition, key });
    this.dispatchEvent(new Event("save"));
    this.dispatchEvent(new Event("edit"));
  }
}
