// Seeded choices. Each name has a sequence of its own, so one actor's pace does not change another's.

import { createHash } from "node:crypto";

export class Random {
  #name;
  #drawn = 0;

  constructor(name) {
    this.#name = name;
  }

  fork(name) {
    return new Random(`${this.#name}/${name}`);
  }

  /** A whole number, with both ends included. */
  between(least, most) {
    const hash = createHash("sha256").update(`${this.#name}#${this.#drawn++}`).digest();
    return least + (hash.readUInt32BE() % (most - least + 1));
  }

  oneIn(count) {
    return this.between(1, count) === 1;
  }

  pick(items) {
    return items[this.between(0, items.length - 1)];
  }

  /** Endless shuffles of `items`, so that even a short run has each. */
  *deal(items) {
    for (;;) {
      const left = [...items];
      while (left.length > 0) {
        yield left.splice(this.between(0, left.length - 1), 1)[0];
      }
    }
  }
}
