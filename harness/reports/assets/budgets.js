// The sliders. No statistics live here: Python put each notch to the gate, and wrote down the
// notches at which a verdict changes. This only looks them up.

const verdictAt = (steps, notch) => steps.findLast(([from]) => from <= notch)[1];

function show(element, verdict) {
  element.dataset.verdict = verdict;
  if (element.matches(".pill, .word")) element.textContent = verdict;
}

function wireBudgets(root) {
  const data = JSON.parse(root.querySelector(".budgets").textContent);
  const all = (selector) => [...root.querySelectorAll(selector)];
  const inputs = all("input[type=range]");
  const notch = (slider) => inputs[slider].valueAsNumber;
  const moved = (slider) => inputs[slider].value !== inputs[slider].defaultValue;
  const ranked = (verdicts) => data.best_first.filter((verdict) => verdicts.includes(verdict));

  function showLimit(slider) {
    const [limit, label, position] = data.notches[slider][notch(slider)];
    const measure = inputs[slider].closest(".measure");
    measure.style.setProperty("--limit", position);
    measure.querySelector("output").textContent = label;
    inputs[slider].ariaValueText = label;
    for (const place of all(`[data-limit="${slider}"]`)) place.textContent = limit;
    for (const option of all(`[data-option="${slider}"]`)) option.hidden = !moved(slider);
    for (const check of all(`[data-slider="${slider}"]`)) {
      show(check, verdictAt(JSON.parse(check.dataset.steps), notch(slider)));
    }
  }

  function showVerdicts(changed) {
    const verdicts = data.candidates.map(({ verdict, steps }) =>
      changed && steps.length
        ? ranked(steps.map((each, slider) => verdictAt(each, notch(slider)))).at(-1)
        : verdict,
    );
    const verdict = ranked(verdicts)[0];
    const leader =
      verdict === "pass"
        ? data.cheapest_first.find((index) => verdicts[index] === verdict)
        : verdicts.indexOf(verdict);
    for (const each of all("[data-candidate]")) show(each, verdicts[each.dataset.candidate]);
    for (const each of document.querySelectorAll(`[data-migration="${root.id}"]`)) show(each, verdict);
    root.querySelector(".sentence").textContent = data.candidates[leader].headlines[verdict];
  }

  function update() {
    const changed = inputs.some((_, slider) => moved(slider));
    root.classList.toggle("changed", changed);
    inputs.forEach((_, slider) => showLimit(slider));
    showVerdicts(changed);
  }

  for (const input of inputs) {
    input.addEventListener("input", () => {
      // The reasons above grow and shrink, and must not pull the slider from under the pointer.
      const top = input.getBoundingClientRect().top;
      update();
      scrollBy(0, input.getBoundingClientRect().top - top);
    });
  }
  root.querySelector(".reset")?.addEventListener("click", () => {
    for (const input of inputs) input.value = input.defaultValue;
    update();
    inputs[0].focus();
  });
}

function wireCopy(button) {
  const source = button.closest(".stack").querySelector("pre");
  const label = button.textContent;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(source.innerText);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(source);
      button.textContent = "Selected: now copy";
    }
    setTimeout(() => (button.textContent = label), 2000);
  });
}

function wireVolume(input) {
  const dollars = (signDisplay) =>
    new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", signDisplay }).format;
  const [plain, signed] = [dollars("auto"), dollars("exceptZero")];
  function update() {
    for (const cell of input.closest("section").querySelectorAll("[data-per-call]")) {
      const format = cell.matches(".change") ? signed : plain;
      const total = cell.dataset.perCall * input.valueAsNumber;
      cell.textContent = input.validity.valid ? format(total) : "–";
    }
  }
  input.addEventListener("input", update);
  update();
}

document.querySelectorAll(".migration").forEach(wireBudgets);
document.querySelectorAll(".copy").forEach(wireCopy);
document.querySelectorAll(".volume").forEach(wireVolume);
