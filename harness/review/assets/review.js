"use strict";
// Users' text and model output reach the page through textContent alone.

const $ = (selector) => document.querySelector(selector);
const editor = $("#editor");
let choices = []; // For each item, what was chosen; null if it is open, and "" if not needed.
let current = 0; // One past the last item stands for the closing page.
let draft = "";
let busy = false;

function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

async function request(path, body) {
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, sent).catch(() => {
    throw new Error("The server has stopped. Earlier choices are saved; run noworse review again.");
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

// One action at a time, so that a second key press cannot land on an item that is not yet shown.
async function act(action) {
  if (busy) return;
  busy = true;
  document.body.ariaBusy = "true";
  $("#error").hidden = true;
  try {
    await action();
  } catch (error) {
    Object.assign($("#error"), { textContent: error.message, hidden: false });
  }
  busy = false;
  document.body.ariaBusy = "false";
}

function fill(list, fields) {
  list.replaceChildren();
  for (const { name, text, image, telling, differs } of fields ?? [{ text: "No usable answer." }]) {
    const value = element("dd");
    if (image) value.append(Object.assign(element("img"), { src: image, alt: name }));
    else value.append(element(telling && differs ? "mark" : "span", text));
    value.classList.toggle("soft", !fields || telling === false);
    list.append(element("dt", name), value);
  }
}

// A pair of free text has a rubric, and no label to correct. It may have just one answer to judge.
function drawRubric({ rubric, single }) {
  const button = (choice) => $(`#choices [data-choice="${choice}"]`);
  $("#rubric span").textContent = rubric ?? "";
  $("#rubric").hidden = !rubric;
  $("#task-help").hidden = button("corrected").hidden = Boolean(rubric);
  $("#right").hidden = button("left").hidden = button("right").hidden = Boolean(single);
  $("#left h2").textContent = single ? "Answer" : "Left";
  button("left").firstChild.data = rubric ? "Only left " : "Left ";
  button("right").firstChild.data = rubric ? "Only right " : "Right ";
  button("both").firstChild.data = single ? "Acceptable " : "Both acceptable ";
  button("neither").firstChild.data = single ? "Not acceptable " : "Neither ";
}

function takeProgress(progress) {
  choices = progress.choices;
  Object.assign($("#outlook"), { textContent: progress.outlook ?? "", hidden: !progress.outlook });
}

function drawItem(item) {
  const chosen = choices[current];
  draft = item.draft;
  $("#task").textContent = item.task;
  $("#place").textContent = `${current + 1} of ${choices.length}`;
  fill($("#input"), item.input);
  for (const side of ["left", "right"]) {
    fill($(`#${side} dl`), item[side]);
    $(`#${side}`).classList.toggle("accepted", chosen === side || chosen === "both");
  }
  drawRubric(item);
  $("#alike").hidden = !item.alike;
  $("#rules").hidden = !item.rules.length;
  $("#rules").replaceChildren($("#rules").firstChild, ...item.rules.map((r) => element("code", r)));
  for (const button of $("#choices").children) button.ariaPressed = button.dataset.choice === chosen;
}

async function show(index) {
  current = index;
  editor.hidden = true;
  let item = null;
  try {
    if (index < choices.length) item = await request(`items/${index}`);
  } finally {
    $("#item").hidden = $("#choices").hidden = !item;
    $("#done").hidden = index < choices.length;
    const reviewed = choices.filter(Boolean).length;
    const needed = choices.filter((choice) => choice !== "").length;
    $("#count").textContent = `${reviewed} of ${needed} reviewed`;
    Object.assign($("#progress"), { max: needed, value: reviewed });
  }
  if (item) drawItem(item);
  scrollTo(0, 0);
}

function nextOpen(from) {
  const open = [choices.indexOf(null, from), choices.indexOf(null), choices.length];
  return open.find((index) => index >= 0);
}

function move(step) {
  const index = Math.max(0, current + step);
  return show(index < choices.length ? index : nextOpen(0));
}

async function choose(body) {
  takeProgress(await request(`items/${current}`, body));
  await show(nextOpen(current + 1));
}

function openEditor() {
  editor.hidden = false;
  editor.expect.value = draft;
  editor.assertion.value = "";
  editor.expect.focus();
  editor.scrollIntoView({ block: "nearest" });
}

document.addEventListener("click", ({ target }) => {
  const { choice, move: step } = target.closest("button")?.dataset ?? {};
  if (step) act(() => move(Number(step)));
  else if (choice === "corrected") act(openEditor);
  else if (choice) act(() => choose({ choice }));
});

editor.addEventListener("submit", (event) => {
  event.preventDefault();
  act(() => choose({ choice: "corrected", ...Object.fromEntries(new FormData(editor)) }));
});
editor.addEventListener("reset", () => (editor.hidden = true));

document.addEventListener("keydown", (event) => {
  const held = event.ctrlKey || event.metaKey || event.altKey;
  if (!editor.hidden) {
    if (event.key === "Escape") editor.reset();
    if (event.key === "Enter" && held) editor.requestSubmit();
  } else if (!held && !event.repeat) {
    const button = $(`[data-key~="${CSS.escape(event.key)}" i]`);
    if (!button?.checkVisibility()) return;
    event.preventDefault();
    button.click();
  }
});

act(async () => {
  takeProgress(await request("progress"));
  await show(nextOpen(0));
});
