// The sliders. No statistics live here: Python put limits to the gate, and wrote down those at
// which a verdict changes. This only looks them up.

const verdictAt = (steps, limit) => (steps.findLast(([from]) => from <= limit) ?? steps[0])[1];
const tidy = (number) => Number(number.toPrecision(10));

function show(element, verdict) {
  element.dataset.verdict = verdict;
  if (element.matches(".pill, .word")) element.textContent = verdict;
}

function wireBudgets(root) {
  const data = JSON.parse(root.querySelector(".budgets").textContent);
  const all = (selector) => [...root.querySelectorAll(selector)];
  const [inputs, boxes] = [all("input[type=range]"), all("input.limit")];
  const limits = data.sliders.map(({ own }) => own);
  const moved = (slider) => limits[slider] !== data.sliders[slider].own;
  const typed = (slider) => tidy(limits[slider] * data.sliders[slider].scale);
  const ranked = (verdicts) => data.best_first.filter((verdict) => verdicts.includes(verdict));

  function showLimit(slider) {
    const [limit, { notches, axis: [low, high], suffix }] = [limits[slider], data.sliders[slider]];
    const position = `${100 * Math.min(1, (limit - low) / (high - low))}%`;
    inputs[slider].closest(".measure").style.setProperty("--limit", position);
    inputs[slider].value = Math.max(0, notches.findLastIndex((notch) => notch <= limit));
    inputs[slider].ariaValueText = `${typed(slider)}${suffix}`;
    for (const place of all(`[data-limit="${slider}"]`)) place.textContent = limit;
    for (const option of all(`[data-option="${slider}"]`)) option.hidden = !moved(slider);
    for (const check of all(`[data-slider="${slider}"]`)) {
      show(check, verdictAt(JSON.parse(check.dataset.steps), limit));
    }
  }

  function showVerdicts(changed) {
    const verdicts = data.candidates.map(({ verdict, steps }) =>
      changed && steps.length
        ? ranked(steps.map((each, slider) => verdictAt(each, limits[slider]))).at(-1)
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

  function set(slider, limit) {
    // The reasons above grow and shrink, and must not pull the slider from under the pointer.
    const top = inputs[slider].getBoundingClientRect().top;
    limits[slider] = limit;
    update();
    scrollBy(0, inputs[slider].getBoundingClientRect().top - top);
  }

  const fillBoxes = () => boxes.forEach((box, slider) => (box.value = typed(slider)));

  data.sliders.forEach(({ notches, own, scale, step }, slider) => {
    const [input, box] = [inputs[slider], boxes[slider]];
    input.addEventListener("input", () => {
      set(slider, notches[input.valueAsNumber]);
      fillBoxes();
    });
    box.addEventListener("input", () => {
      if (!box.validity.valid) return;
      // The gate was asked about the run's own limit, and about whole steps.
      const wanted = tidy(box.valueAsNumber / scale);
      const stepped = Math.max(notches[0], tidy(Math.round(wanted / step) * step));
      set(slider, wanted === tidy(own) ? own : stepped);
    });
    box.addEventListener("change", fillBoxes);
  });
  root.querySelector(".reset")?.addEventListener("click", () => {
    data.sliders.forEach(({ own }, slider) => (limits[slider] = own));
    update();
    fillBoxes();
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

const MULTIPLES = { "": 1, k: 1e3, m: 1e6, b: 1e9 };

// "250000", "250,000", "250 000", "250k" or "1.5M". Not "1,5", which could be either of two numbers.
function readVolume(text) {
  const found = /^(\d+|\d{1,3}(?:[, _]\d{3})+)(\.\d+)? ?([kmb]?)$/.exec(text.trim().toLowerCase());
  return found ? (found[1].replace(/\D/g, "") + (found[2] ?? "")) * MULTIPLES[found[3]] : null;
}

function wireVolume(input) {
  const dollars = (signDisplay) =>
    new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", signDisplay }).format;
  const [plain, signed] = [dollars("auto"), dollars("exceptZero")];
  const section = input.closest("section");
  function update() {
    const volume = readVolume(input.value);
    input.ariaInvalid = String(volume === null);
    section.querySelector(".understood").textContent =
      volume === null
        ? "Write the volume as 250000, 250,000 or 250k."
        : `At ${volume.toLocaleString("en-US")} cases a month.`;
    for (const cell of section.querySelectorAll("[data-per-call]")) {
      const format = cell.matches(".change") ? signed : plain;
      // Each in whole cents, so that a change is the difference of the two amounts that are shown.
      const [own, less] = [cell.dataset.perCall, cell.dataset.less ?? 0].map((usd) => Math.round(usd * volume * 100));
      cell.textContent = volume === null ? "–" : format((own - less) / 100);
    }
  }
  input.addEventListener("input", update);
  // After Back, a browser may put old text in a box, and sends no event for that.
  addEventListener("pageshow", update);
  update();
}

document.querySelectorAll(".migration").forEach(wireBudgets);
document.querySelectorAll(".copy").forEach(wireCopy);
document.querySelectorAll(".volume").forEach(wireVolume);
