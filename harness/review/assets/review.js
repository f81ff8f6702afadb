"use strict";

// No one reads a case this fast, so a choice that comes sooner was meant for the last one.
const SETTLE_MS = 300;
const OVERTAKEN = 412;

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const button = (choice) => $(`#choices [data-choice="${choice}"]`);
const editor = $("#editor");
let choices = []; // For each item, what was chosen; null if it is open, and "" if not needed.
let current = 0; // One past the last item stands for the closing page.
let shown = null;
let lastChosen = null;
let busy = false;

async function request(path, body) {
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, sent).catch(() => {
    throw new Error("The server has stopped. Earlier choices are saved; run noworse review again.");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error, { cause: response.status });
  return reply;
}

function setBusy(value) {
  document.body.ariaBusy = busy = value;
  for (const each of $$("button[data-key]")) each.disabled = value;
}

// One action at a time, so that a second key press cannot land on an item that is not yet shown.
async function act(action) {
  if (busy) return;
  setBusy(true);
  $("#error").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign($("#error"), { textContent: error.message, hidden: false });
    $("#error").scrollIntoView({ block: "nearest" });
  }
  setBusy(false);
}

// Two answers are left and right. More are numbered, and each has a box to tick.
function drawAnswers({ left, right, others = [], accepted, single }, chosen) {
  const many = others.length > 0;
  for (const each of $$(".columns > .other, .columns label")) each.remove();
  for (const _ of others) {
    const parts = [element("h2"), element("dl", [], { className: "pairs" })];
    $(".columns").append(element("section", parts, { className: "card stack other" }));
  }
  [left, right, ...others].forEach((fields, at) => {
    const card = $(".columns").children[at];
    const isAccepted = accepted?.includes(at) ?? [card.id, "both"].includes(chosen);
    fill(card.querySelector("dl"), fields);
    card.classList.toggle("accepted", isAccepted);
    card.firstElementChild.textContent = many ? `Answer ${at + 1}` : single ? "Answer" : ["Left", "Right"][at];
    if (many) card.append(tick(at, isAccepted));
  });
  $("#right").hidden = Boolean(single);
}

function tick(at, checked) {
  const label = $("#tick").content.cloneNode(true);
  Object.assign(label.querySelector("input"), { value: at, checked }).dataset.key = at + 1;
  label.querySelector("kbd").textContent = at + 1;
  return label;
}

const ticked = () => $$(".columns input:checked").map((box) => Number(box.value));

// A pair of free text has a rubric, and no label to correct. It may have just one answer to judge.
function drawChoices({ rubric, single, others }, chosen) {
  const many = others?.length > 0;
  $("#rubric span").replaceChildren(...textNodes(rubric ?? "", "span"));
  $("#rubric").hidden = !rubric;
  $("#task-help").hidden = button("corrected").hidden = Boolean(rubric);
  button("left").hidden = button("right").hidden = Boolean(single || many);
  button("some").hidden = !many;
  button("left").firstChild.data = rubric ? "Only left " : "Left ";
  button("right").firstChild.data = rubric ? "Only right " : "Right ";
  button("both").firstChild.data = `${single ? "Acceptable" : many ? "All acceptable" : "Both acceptable"} `;
  button("neither").firstChild.data = `${single ? "Not acceptable" : many ? "None" : "Neither"} `;
  for (const each of $("#choices").children) each.ariaPressed = each.dataset.choice === chosen;
}

function drawItem(item) {
  const chosen = choices[current];
  const standing = item.closed ?? (chosen ? "This has been judged. Another choice replaces that one." : "");
  Object.assign($("#standing"), { textContent: standing, hidden: !standing });
  $("#task").textContent = item.task;
  $("#place").textContent = `${current + 1} of ${choices.length}`;
  fill($("#input"), item.input);
  $("#input").scrollTop = 0;
  markMore();
  drawAnswers(item, chosen);
  drawChoices(item, chosen);
  $("#mask").hidden = !/\[name( \d+)?\]/.test($(".columns").textContent);
  $("#alike").hidden = !item.alike;
  $("#rules").hidden = !item.rules.length;
  $("#rules").replaceChildren($("#rules").firstChild, ...item.rules.map((r) => element("code", jsonNodes(r))));
}

function markMore() {
  const { scrollHeight, scrollTop, clientHeight } = $("#input");
  $("#more").hidden = scrollHeight - scrollTop - clientHeight < 2;
}

function takeProgress(progress) {
  choices = progress.choices;
  Object.assign($("#outlook"), { textContent: progress.outlook ?? "", hidden: !progress.outlook });
}

function drawProgress() {
  const reviewed = choices.filter(Boolean).length;
  const needed = choices.filter((choice) => choice !== "").length;
  $("#count").textContent = `${reviewed} of ${needed} reviewed`;
  Object.assign($("#progress"), { max: needed, value: reviewed });
}

async function show(index) {
  [current, shown, editor.hidden] = [index, null, true];
  try {
    if (index < choices.length) shown = await request(`items/${index}`);
    if (shown?.choice) choices[index] = shown.choice;
  } finally {
    $("#item").hidden = !shown;
    $("#choices").hidden = !shown || Boolean(shown.closed);
    $("#done").hidden = index < choices.length;
    drawProgress();
  }
  if (shown) drawItem(shown);
  // A button that kept the focus would be pressed again by Space or Enter.
  $("#item").focus({ preventScroll: true });
  scrollTo(0, 0);
}

// An item may turn out to have been settled elsewhere.
async function showOpen(from) {
  do {
    const open = [choices.indexOf(null, from), choices.indexOf(null), choices.length];
    await show(open.find((index) => index >= 0));
  } while (shown?.choice);
}

function move(step) {
  // Earlier sittings are at the end of the queue, and Back reaches them from its start.
  const latest = Math.max(0, choices.findLastIndex(Boolean));
  if (step < 0 && current === choices.length) return show(lastChosen ?? latest);
  const index = current + step < 0 ? latest : current + step;
  return index < choices.length ? show(index) : showOpen(0);
}

async function choose(body) {
  try {
    takeProgress(await request(`items/${current}`, { ...body, seen: shown.version }));
  } catch (error) {
    if (error.cause === OVERTAKEN) await show(current).then(settle);
    throw error;
  }
  lastChosen = current;
  await showOpen(current + 1).then(settle);
}

const settle = () => new Promise((resolve) => setTimeout(resolve, SETTLE_MS));

function chooseTicked() {
  if (!ticked().length) throw new Error("Tick each answer that is acceptable, or choose None.");
  return choose({ choice: "some", accepted: ticked() });
}

function openEditor() {
  editor.hidden = false;
  $("#label").hidden = !shown.label;
  $("#label pre").replaceChildren(element("span", jsonNodes(shown.label ?? "")));
  editor.expect.value = shown.draft;
  editor.assertion.value = shown.assertion ?? "";
  editor.expect.focus();
  editor.scrollIntoView({ block: "end" });
}

document.addEventListener("click", (event) => {
  const pressed = event.target.closest("button");
  const { choice, move: step } = pressed?.dataset ?? {};
  if (step) act(() => move(Number(step)));
  // The second click of a double click lands on whatever the first one brought up.
  else if (pressed && event.detail > 1) event.preventDefault();
  else if (choice === "corrected") act(openEditor);
  else if (choice === "some") act(chooseTicked);
  else if (choice) act(() => choose({ choice }));
});

editor.addEventListener("submit", (event) => {
  event.preventDefault();
  act(() => choose({ choice: "corrected", ...Object.fromEntries(new FormData(editor)) }));
});
editor.addEventListener("reset", () => (editor.hidden = true));

document.addEventListener("keydown", (event) => {
  const held = event.ctrlKey || event.metaKey || event.altKey;
  const selects = event.shiftKey && event.key.startsWith("Arrow");
  const presses = event.key === "Enter" && event.target.matches("button");
  if (event.isComposing) return;
  if (!editor.hidden) {
    if (event.key === "Escape") editor.reset();
    if (event.key === "Enter" && held) editor.requestSubmit();
  } else if (!(held || selects || presses || event.repeat || busy)) {
    const control = $$(`[data-key~="${CSS.escape(event.key)}" i]`).find((each) => each.checkVisibility());
    if (!control) return;
    event.preventDefault();
    control.click();
  }
});

// An image that loads makes the input longer.
for (const name of ["scroll", "load"]) $("#input").addEventListener(name, markMore, true);
addEventListener("resize", markMore);

act(async () => {
  takeProgress(await request("progress"));
  await showOpen(0);
});
