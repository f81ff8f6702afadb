"""The cases that another model took over from the candidate, and not from the incumbent."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from math import sqrt

import numpy as np
from msgspec.structs import replace

from noworse.core.evidence import AppEvidence, Measure
from noworse.harness.migrate.steps import Path
from noworse.harness.migrate.tally import Tally
from noworse.harness.statistics import bounds
from noworse.harness.statistics.bounds import Floats, Level
from noworse.harness.statistics.guards import FEWEST_CASES

_TAKEN_OVER = "taken_over"
_LEAST_SHARE = 1e-9
_NOISE_ERRORS = 2.5
_SAMPLE_ERRORS = 1.64


def with_fallbacks(
    app: AppEvidence, old: Tally, new: Tally, weights: Sequence[float] | None
) -> AppEvidence:
    """`weights` says for how many cases each stands, where only a sample has run."""
    both = old.steps.paths.keys() & new.steps.paths.keys()
    ran = [i for i, case in enumerate(new.cases) if case.id in both]
    # The incumbent also runs wherever the candidate fails, and such cases are no fair sample.
    ran = [i for i in ran if not weights or weights[i]]
    if not (ran and new.steps.others):
        return app
    by_model = dict(_further_use(old, new, [new.cases[i].id for i in ran]))
    stands_for = np.array([weights[i] if weights else 1.0 for i in ran])
    # A model that the candidate needs less makes up for no other.
    shares = {model: _share(more, stands_for) for model, more in by_model.items()}
    more = np.clip(sum(by_model.values(), np.zeros(len(ran))), -1, 1)
    on_all = [each for each in shares.values() if each.value]
    value, low = (sum(getattr(each, key) for each in on_all) for key in ("value", "low"))
    critical = (new.cases[i] for i, own in zip(ran, more, strict=True) if own == 1)
    measures = (Measure(_TAKEN_OVER, value, low, None), *_on_tags(new, ran, more, stands_for))
    taken_over = tuple(each for each in measures if each.value)
    critical_ids = tuple(case.id for case in critical if case.critical)
    harmed_tags = tuple(_harmed_tags(old, new, ran, more))
    any_case = taken_over or harmed_tags or critical_ids
    names = (model for model, own in by_model.items() if any_case and (own > 0).any())
    return replace(
        app,
        leaned_on={model: shares[model].value or 0.0 for model in names},
        taken_over=taken_over,
        harmed_tags=harmed_tags,
        critical_taken_over=critical_ids,
    )


def _further_use(old: Tally, new: Tally, ids: Sequence[str]) -> Iterator[tuple[str, Floats]]:
    """For each other model and case: from 1, if only the candidate's side needs it, to -1."""
    incumbent, before, after = old.model.bundle.model, old.steps.paths, new.steps.paths
    # With `model_env`, a step may stay on the incumbent, and is its own on the incumbent's side.
    stay = {c.step for id_ in ids for path in after[id_] for c in path if c.other == incumbent}
    for model in sorted(new.steps.others):
        own = stay if model == incumbent else ()
        more = [_use(model, after[id_], ()) - _use(model, before[id_], own) for id_ in ids]
        yield model, np.clip(more, -1, 1)


def _use(model: str, paths: Sequence[Path], own: Collection[str]) -> float:
    """The steps that the model takes in a trial, and those whose answer the app then prefers."""
    calls = [
        (number, call)
        for number, path in enumerate(paths)
        for call in path
        if (call.other == model and not call.in_tool) or (not call.other and call.step in own)
    ]
    taken = {(number, call.step) for number, call in calls}
    preferred = {(number, call.step) for number, call in calls if call.preferred}
    return (len(taken) + len(preferred)) / len(paths)


def _share(more: Floats, weights: Floats, tag: str | None = None) -> Measure:
    """`low` is what counts against the candidate.

    An app may call a model at random. Cases on which the candidate needed it less show how far
    chance alone moves the share, so with none, all of it counts. A sample's error is added.
    """
    if not (total := weights.sum()) or (value := float(more @ weights / total)) <= _LEAST_SHARE:
        return Measure(_TAKEN_OVER, 0.0, 0.0, None, tag)
    noise = sqrt(2 * (np.minimum(more * weights, 0) ** 2).sum())
    unseen = sqrt(max(0.0, float((more * abs(more)) @ (weights * (weights - 1)))))
    counted = value + float(_SAMPLE_ERRORS * unseen - _NOISE_ERRORS * noise) / float(total)
    return Measure(_TAKEN_OVER, value, max(0.0, counted), None, tag)


def _by_tag(new: Tally, ran: Sequence[int]) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, index in enumerate(ran):
        for tag in new.cases[index].tags:
            places[tag].append(place)
    return places


def _on_tags(new: Tally, ran: Sequence[int], more: Floats, weights: Floats) -> Iterator[Measure]:
    return (_share(more[own], weights[own], tag) for tag, own in _by_tag(new, ran).items())


def _harmed_tags(old: Tally, new: Tally, ran: Sequence[int], more: Floats) -> Iterator[Measure]:
    """As a tag's guard would see it, had the candidate failed the cases that were taken over."""
    before, after = (
        np.array([side.failures[i] / max(side.runs[i], 1) for i in ran]) for side in (old, new)
    )
    harm, tags = np.clip(more + after - before, -1, 1), _by_tag(new, ran)
    sharing = sum(abs(harm[own]).sum() >= FEWEST_CASES for own in tags.values())
    for tag, own in tags.items():
        if more[own].sum() > _LEAST_SHARE:
            shown = bounds.guarded_share(harm[own], sharing, Level(bounds.GUARDS_RISK, rounds=1))
            yield Measure(_TAKEN_OVER, *shown, tag)
