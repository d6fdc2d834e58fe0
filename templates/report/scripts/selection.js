// The ops of one call that the user has singled out. Every view marks the same ones.

/** All that the filter looks at in an op. */
function wordsOf(op) {
  const texts = op.cells.map(([, value]) => value).filter((value) => typeof value === "string");
  return [op.module, op.plan, ...op.aliases, ...texts].join(" ").toLowerCase();
}

/** The ops that have every word. Numbers match whole if any do, so `fc_3` passes over `fc_30`. */
function search(texts, query) {
  const words = query.toLowerCase().replace(/(?<=\d)\s*[×x]\s*(?=\d)/g, "x").match(/\S+/g);
  if (!words) {
    return null;
  }
  const having = (patterns) =>
    [...texts.keys()].filter((number) => patterns.every((each) => each.test(texts[number])));
  const literal = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const whole = literal.map((word) => word.replace(/^\d/, "(?<!\\d)$&").replace(/\d$/, "$&(?!\\d)"));

  const exact = having(whole.map((pattern) => new RegExp(pattern)));
  return new Set(exact.length ? exact : having(literal.map((pattern) => new RegExp(pattern))));
}

class Selection {
  query = "";

  /** The numbers of the ops that the filter lets through, or null without one. */
  matches = null;

  #picked = null;
  #listeners = [];
  #texts;

  constructor(ops) {
    this.#texts = ops.map(wordsOf);
  }

  /** The numbers of the selected ops: those that were clicked, or else the filter's. */
  get ops() {
    return this.#picked ?? this.matches ?? new Set();
  }

  get isActive() {
    return Boolean(this.#picked ?? this.matches);
  }

  hasAny(numbers) {
    const { ops } = this;
    return numbers.some((number) => ops.has(number));
  }

  shows(numbers) {
    return !this.matches || numbers.some((number) => this.matches.has(number));
  }

  filter(query) {
    [this.query, this.matches, this.#picked] = [query, search(this.#texts, query), null];
    this.#tell();
  }

  /** Picking the same ops again lets go of them. The filter gives way if it would hide any. */
  pick(numbers) {
    const isRepeat = this.#picked?.size === numbers.length && numbers.every((n) => this.#picked.has(n));
    if (!numbers.every((number) => this.shows([number]))) {
      [this.query, this.matches] = ["", null];
    }
    this.#picked = isRepeat || !numbers.length ? null : new Set(numbers);
    this.#tell();
  }

  /** Calls the listener now, and after each change. */
  watch(listener) {
    this.#listeners.push(listener);
    listener();
  }

  #tell() {
    this.#listeners.forEach((listener) => listener());
  }
}

const opsOf = (element) => element.dataset.ops.split(" ").filter(Boolean).map(Number);

/** Scrolls a table, but not the page, until its first marked row is in view. */
function revealMarked(scroller) {
  const rows = [...scroller.querySelectorAll("tr.marked")];
  const [top, bottom] = [scroller.scrollTop + 32, scroller.scrollTop + scroller.clientHeight];
  if (rows.length && !rows.some((row) => row.offsetTop + row.offsetHeight > top && row.offsetTop < bottom)) {
    scroller.scrollTop = rows[0].offsetTop - scroller.clientHeight / 3;
  }
}

/** Joins the lists and the plan, which come with the page, to the selection. */
function linkMarkup(root, { ops }, selection) {
  root.addEventListener("click", ({ target }) => {
    const source = target.closest("[data-ops]");
    if (source) {
      selection.pick(opsOf(source));
    }
  });

  selection.watch(() => {
    for (const element of root.querySelectorAll(".advice .entry, .choices [data-ops]")) {
      element.classList.toggle("marked", selection.hasAny(opsOf(element)));
    }
    for (const row of root.querySelectorAll(".choices [data-ops]")) {
      const own = opsOf(row);
      const names = new Set(own.filter((n) => selection.ops.has(n)).map((n) => ops[n].name));
      const isFolded = names.size === 1 && !names.has(ops[own[0]].name);
      row.querySelector(".among").textContent = isFolded ? `among them ${[...names]}` : "";
      row.hidden = !selection.shows(own);
    }
    root.querySelectorAll(".choices .scroller").forEach(revealMarked);
  });
}
