// The changed cases. They arrive as JSON Lines, and only those in view become elements.
// Their text is only ever appended as text nodes.

const [PAGE, PRINTED] = [15, 200];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function table(header, rows) {
  const cell = (tag) => (text, column) => {
    const made = element(tag, {}, text);
    made.dataset.title = header[column];
    return made;
  };
  const row = (tag) => (cells) => element("tr", {}, ...cells.map(cell(tag)));
  const head = element("thead", {}, row("th")(header));
  const body = element("tbody", {}, ...rows.map(row("td")));
  return rows.length && element("table", { className: "rows" }, head, body);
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

// The names of the user's fields as well as their values.
function dataText(value) {
  if (!isBranch(value)) return `${value ?? ""}\n`;
  let text = "";
  for (const key in value) text += (Array.isArray(value) ? "" : `${key}\n`) + dataText(value[key]);
  return text;
}

// Not the names of the page's own fields, or "text" and "input" would match every case.
const answerData = ({ outcome, value, text, calls, misses }) =>
  [outcome, value, text, calls.map(Object.values), misses.map(Object.values)];

// One case. It is parsed only when it is drawn or searched, so that a large page opens at once.
class Entry {
  #parsed;
  #text;
  constructor(line) {
    this.line = line;
  }
  get fields() {
    const [name, change, kinds, part] = (this.#parsed ??= JSON.parse(this.line));
    return { name, change, kinds, part };
  }
  get text() {
    const { change, kinds, part } = this.fields;
    const answers = [change.incumbent, change.candidate].map(answerData);
    return dataText([change.case, kinds, part, change.tags, change.input, answers]).toLowerCase();
  }
  mentions(word) {
    // Parsing rounds a long id, and the line has it as it was written.
    if (/^\d{16,}$/.test(word)) return this.line.includes(word);
    return (this.#text ??= this.text).includes(word);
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

function call({ name, arguments: given, result }, faults) {
  const pills = faults.map(([, fault]) => element("span", { className: "pill" }, fault));
  const text = `${name}(${given})` + (result === undefined ? "" : `\n→ ${literal(result)}`);
  return element("div", { className: faults.length ? "call fault" : "call" }, block(text), ...pills);
}

// The calls of one turn were made together, before the model saw the result of any.
function trace({ calls, turns, faults }) {
  const byTurn = Map.groupBy(calls.keys(), (place) => turns[place]);
  const items = [...byTurn].map(([turn, places]) => {
    const made = places.map((place) => call(calls[place], faults.filter(([at]) => at === place)));
    const faulty = faults.some(([at]) => places.includes(at));
    const notes = [
      turn ? `Turn ${turn}` : "Turns were not recorded",
      turn && places.length > 1 && `${places.length} calls at once`,
      faulty && "at fault",
    ];
    const heading = element("p", { className: "small" }, notes.filter(Boolean).join(" · "));
    return element("li", { className: faulty ? "turn fault" : "turn" }, heading, ...made);
  });
  return calls.length && element("ul", { className: "stack" }, ...items);
}

function answer(name, shown, labelled) {
  const { passes, runs, outcome, value, text, misses } = shown;
  const missed = misses.map((miss) => [
    miss.requirement || "the result",
    literal(miss.expected ?? null),
    miss.error ?? literal(miss.actual ?? null),
  ]);
  const unanswered = outcome === "gap" ? "no answer" : outcome !== "answered" && outcome;
  const notes = [labelled && runs && `passed ${passes} of ${runs}`, unanswered];
  return titled(
    [name, ...notes.filter(Boolean)].join(" · "),
    trace(shown),
    value !== null && block(readable(value)),
    text && block(text),
    table(["Failed on", "Expected", "Got"], missed),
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

function caseElement({ line, fields: { name, change, kinds, part } }, incumbent) {
  const failing = change.kind === "fixed" ? change.incumbent : change.candidate;
  const missed = failing.misses.map((miss) => miss.requirement).join(", ");
  const whose = failing === change.incumbent ? `${incumbent} ` : "";
  const notes = [name, part, change.critical && !kinds.includes("critical") && "critical", change.tags.join(", "), missed && `${whose}failed on ${missed}`];
  const pills = kinds.map((kind) => element("span", { className: "pill" }, kind));
  for (const pill of pills) pill.dataset.kind = pill.textContent;
  const note = element("span", { className: "soft" }, notes.filter(Boolean).join(" · "));
  const summary = element("summary", {}, ...pills, element("b", {}, change.case), note);
  const details = element("details", { className: "case" }, summary);
  details.addEventListener("toggle", () => {
    if (details.children.length === 1) details.append(evidence(line, incumbent));
  });
  return details;
}

function wireCases(root) {
  const [source, search, kind, candidate, tally, list, unlisted, more] = [
    "script", "input", ".kind", ".candidate", "[role=status]", ".list", ".unlisted", "button",
  ].map((selector) => root.querySelector(selector));
  const entries = source.textContent.split("\n").map((line) => new Entry(line));
  let [found, applied] = [[], null];

  function showFirst(most) {
    while (list.children.length > most) list.lastChild.remove();
    const next = found.slice(list.children.length, most);
    list.append(...next.map((entry) => caseElement(entry, root.dataset.incumbent)));
    const [shown, total] = [list.children.length, found.length];
    tally.textContent = total ? `Showing ${shown} of ${total.toLocaleString("en-US")}` : "No case matches";
    more.hidden = shown === total;
  }

  function filter() {
    const state = JSON.stringify([search.value, kind.value, candidate.value]);
    if (state === applied) return;
    applied = state;
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    found = entries.filter(
      (entry) =>
        (!kind.value || entry.fields.kinds.includes(kind.value)) &&
        (!candidate.value || entry.fields.name === candidate.value) &&
        words.every((word) => entry.mentions(word)),
    );
    list.replaceChildren();
    showFirst(PAGE);
  }

  for (const control of [search, kind, candidate]) control.addEventListener("input", filter);
  more.addEventListener("click", () => {
    const first = list.children.length;
    showFirst(first + PAGE);
    list.children[first].firstChild.focus();
  });
  // Paper has no "Show more". This runs before `wirePrinting` unfolds the cases.
  let onScreen = null;
  addEventListener("beforeprint", () => {
    onScreen ??= list.children.length;
    showFirst(Math.max(onScreen, PRINTED));
    const left = found.length - list.children.length;
    unlisted.textContent = left ? `And ${left.toLocaleString("en-US")} more. Filter the cases to print those.` : "";
  });
  addEventListener("afterprint", () => {
    showFirst(onScreen ?? list.children.length);
    [onScreen, unlisted.textContent] = [null, ""];
  });
  // After Back, a browser may put old text in a box, and sends no event for that.
  addEventListener("pageshow", filter);
  filter();
}

// Paper cannot be unfolded.
function wirePrinting() {
  let folded = [];
  addEventListener("beforeprint", () => {
    for (const each of document.querySelectorAll("details:not([open])")) {
      folded.push(each);
      each.open = true;
      // The browser's own event would come too late.
      each.dispatchEvent(new Event("toggle"));
    }
  });
  addEventListener("afterprint", () => {
    for (const each of folded) each.open = false;
    folded = [];
  });
}

document.querySelectorAll(".cases").forEach(wireCases);
wirePrinting();
