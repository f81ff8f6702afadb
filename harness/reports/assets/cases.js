// The changed cases. They arrive as JSON Lines, and only those in view become elements.
// Their text is only ever appended as text nodes.

const PAGE = 15;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function table(header, rows) {
  const row = (tag) => (cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const head = element("thead", {}, row("th")(header));
  return rows.length && element("table", {}, head, element("tbody", {}, ...rows.map(row("td"))));
}

// A 64-bit id does not fit a JavaScript number, and two different ones would look equal.
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context
    ? JSON.rawJSON(context.source)
    : value;

const isBranch = (value) => typeof value === "object" && value && !JSON.isRawJSON?.(value);
const literal = (value) => (value === undefined ? "absent" : JSON.stringify(value));
const readable = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const member = (value, key) => (Object.hasOwn(value, key) ? value[key] : undefined);

function leafText(value) {
  if (!isBranch(value)) return `${value}\n`;
  let text = "";
  for (const key in value) text += leafText(value[key]);
  return text;
}

// One case. It is parsed only when it is drawn or searched, so that a large page opens at once.
class Entry {
  #parsed;
  #text;
  constructor(line) {
    this.line = line;
  }
  get name() {
    return (this.#parsed ??= JSON.parse(this.line))[0];
  }
  get change() {
    return (this.#parsed ??= JSON.parse(this.line))[1];
  }
  mentions(word) {
    // Parsing rounds a long id, and the line has it as it was written.
    if (/^\d{16,}$/.test(word)) return this.line.includes(word);
    return (this.#text ??= leafText(this.change).toLowerCase()).includes(word);
  }
}

function differences(old, now, path = []) {
  if (isBranch(old) && isBranch(now) && Array.isArray(old) === Array.isArray(now)) {
    const keys = new Set([...Object.keys(old), ...Object.keys(now)]);
    return [...keys].flatMap((key) => differences(member(old, key), member(now, key), [...path, key]));
  }
  const [before, after] = [literal(old), literal(now)];
  return before === after ? [] : [[path.join(".") || "the result", before, after]];
}

const block = (text) => element("pre", { tabIndex: 0 }, text);
const titled = (title, ...content) =>
  element("div", { className: "stack" }, element("h4", {}, title), ...content);

function trace(calls) {
  const lines = calls.map(
    (call, index) => `${index + 1}. ${call.name}(${call.arguments})\n   → ${literal(call.result ?? null)}`,
  );
  return calls.length && block(lines.join("\n"));
}

function answer(name, { passes, runs, outcome, value, text, calls, misses }, labelled) {
  const missed = misses.map((miss) => [
    miss.requirement || "the result",
    literal(miss.expected ?? null),
    miss.error ?? literal(miss.actual ?? null),
  ]);
  const notes = [labelled && `passed ${passes} of ${runs}`, outcome !== "answered" && outcome];
  return titled(
    [name, ...notes.filter(Boolean)].join(" · "),
    trace(calls),
    value !== null && block(readable(value)),
    text && block(text),
    table(["Missed", "Expected", "Got"], missed),
  );
}

function evidence(line, incumbent) {
  const [name, change] = JSON.parse(line, exactly);
  const [old, now] = [change.incumbent, change.candidate];
  const labelled = change.kind !== "differs";
  return element(
    "div",
    { className: "stack" },
    table(["Field", incumbent, name], differences(old.value, now.value)),
    ...Object.entries(change.input).map(([key, value]) => titled(`Input: ${key}`, block(readable(value)))),
    element("div", { className: "columns" }, answer(incumbent, old, labelled), answer(name, now, labelled)),
  );
}

function caseElement({ line, name, change }, incumbent) {
  const failing = change.kind === "fixed" ? change.incumbent : change.candidate;
  const missed = failing.misses.map((miss) => miss.requirement).join(", ");
  const notes = [name, change.critical && "critical", change.tags.join(", "), missed && `missed ${missed}`];
  const pill = element("span", { className: "pill" }, change.kind);
  pill.dataset.kind = change.kind;
  const note = element("span", { className: "soft" }, notes.filter(Boolean).join(" · "));
  const summary = element("summary", {}, pill, element("b", {}, change.case), note);
  const details = element("details", { className: "case" }, summary);
  details.addEventListener("toggle", () => details.append(evidence(line, incumbent)), { once: true });
  return details;
}

function wireCases(root) {
  const [source, search, kind, candidate, tally, list, more] = [
    "script", "input", ".kind", ".candidate", "[role=status]", ".list", "button",
  ].map((selector) => root.querySelector(selector));
  const entries = source.textContent.split("\n").map((line) => new Entry(line));
  let found = [];

  function showMore() {
    const next = found.slice(list.children.length, list.children.length + PAGE);
    list.append(...next.map((entry) => caseElement(entry, root.dataset.incumbent)));
    const [shown, total] = [list.children.length, found.length];
    tally.textContent = total ? `Showing ${shown} of ${total.toLocaleString("en-US")}` : "No case matches";
    more.hidden = shown === total;
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    found = entries.filter(
      (entry) =>
        (!kind.value || entry.change.kind === kind.value) &&
        (!candidate.value || entry.name === candidate.value) &&
        words.every((word) => entry.mentions(word)),
    );
    list.replaceChildren();
    showMore();
  }

  for (const control of [search, kind, candidate]) control.addEventListener("input", filter);
  more.addEventListener("click", () => {
    const first = list.children.length;
    showMore();
    list.children[first].firstChild.focus();
  });
  filter();
}

document.querySelectorAll(".cases").forEach(wireCases);
