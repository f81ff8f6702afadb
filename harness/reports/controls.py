"""What the page needs to judge again as its sliders move, and to hand the new budget back."""

import json
import shlex
from typing import Any

from msgspec.structs import replace

from noworse.core.results import CandidateResult, MigrationResult
from noworse.core.verdicts import Decision, Verdict
from noworse.harness.reports import measures, wording
from noworse.harness.reports.rulings import recommended
from noworse.harness.reports.sliders import Slider, Sweep, make_sliders, standing_reasons

View = dict[str, Any]


class Controls:
    def __init__(self, migration: MigrationResult) -> None:
        self._migration = migration
        self._sliders = make_sliders(migration)
        self._sweeps = {
            each.name: [
                Sweep(slider, each.estimate, each.halted)
                for slider in self._sliders
                if each.estimate
            ]
            for each in migration.candidates
        }

    def sliders(self) -> list[View]:
        return [_slider(slider) for slider in self._sliders]

    def evidence(self, candidate: CandidateResult) -> View:
        """One candidate's intervals, and its reasons under a changed budget."""
        sweeps = self._sweeps[candidate.name]
        return {
            "standing": standing_reasons(candidate),
            "lanes": [sweep.lanes() for sweep in sweeps],
            "barred": [
                (index, sweep.barred())
                for index, sweep in enumerate(sweeps)
                if candidate.estimate and candidate.estimate.disagreements
            ],
        }

    def lookup(self, started: float) -> View:
        """The tables that `budgets.js` reads."""
        return {
            "best_first": list(Verdict),
            "cheapest_first": _preference(self._migration.candidates, started),
            "notches": [[_notch(each, limit) for limit in each.notches] for each in self._sliders],
            "candidates": [self._verdicts(each) for each in self._migration.candidates],
        }

    def _verdicts(self, candidate: CandidateResult) -> View:
        names = candidate.name, self._migration.incumbent.bundle.name
        return {
            "verdict": candidate.decision.verdict,
            "steps": [sweep.verdicts() for sweep in self._sweeps[candidate.name]],
            "headlines": {each.value: wording.sentence(each, *names) for each in Verdict},
        }

    def yaml(self) -> list[tuple[str, int | None]]:
        """Lines for the spec, each with the slider whose limit ends it."""
        cost_down = self._migration.cost_down
        lines: list[tuple[str, int | None]] = [("cost_down:" if cost_down else "budget:", None)]
        tag = None
        for index, slider in enumerate(self._sliders):
            if tag is None and slider.tag is not None:
                lines += [("budget:  # beside its other keys", None)] * cost_down
                lines.append(("  tags:", None))
            if tag != slider.tag:
                tag = slider.tag
                lines.append((f"    {json.dumps(tag, ensure_ascii=False)}:", None))
            lines.append((f"{' ' * (2 if tag is None else 6)}{slider.key}:", index))
        return lines


def _slider(slider: Slider) -> View:
    limit, label, position = _notch(slider, slider.notches[slider.start])
    option = slider.key if slider.tag is None else f"tags.{slider.tag}.{slider.key}"
    title = measures.UNITS[slider.key].title
    return {
        "title": title if slider.tag is None else f"{title}, tag {slider.tag}",
        "option": option,
        "quoted": shlex.quote(option),
        "start": slider.start,
        "last": len(slider.notches) - 1,
        "first": slider.axis.at(slider.notches[0]),
        "limit": limit,
        "label": label,
        "position": position,
    }


def _notch(slider: Slider, limit: float) -> tuple[str, str, str]:
    """As the spec writes it, as a reader sees it, and where it lies."""
    written = repr(limit).removesuffix(".0")
    return written, measures.amount(slider.key, limit), slider.axis.at(limit)


def _preference(candidates: tuple[CandidateResult, ...], started: float) -> list[int]:
    """The order in which they would be recommended, were all to pass. The rest come last."""
    left = {each.name: replace(each, decision=Decision(Verdict.PASS, ())) for each in candidates}
    names, order = list(left), []
    while name := recommended(left.values(), started):
        order.append(names.index(name))
        del left[name]
    return [*order, *map(names.index, left)]
