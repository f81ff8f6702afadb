"""Who really answers: the flag says only who should."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from noworse.core.errors import NoworseError
from noworse.harness.rollout.deployments import Deployment
from noworse.harness.rollout.flags import Flag, Heartbeat
from noworse.harness.rollout.unsendable import passed_over


class Answering(NamedTuple):
    models: list[str]
    """By name: at the routers that are running, or with none, at one that starts here."""
    problem: str | None
    """Why a router that starts here would not follow the flag."""


def who_answers(
    deployment: Deployment, flag: Flag, routers: Sequence[Heartbeat], totals: Mapping[str, float]
) -> Answering:
    pairing, problem = flag.pairing, None
    try:
        own = deployment.incumbent_name()
    except NoworseError as error:
        own, problem = pairing.incumbent.name if pairing else "", str(error)
    if not (pairing and flag.serves_candidate):
        return Answering([own] if own else [], problem)
    problem = problem or deployment.problem_with(pairing)
    following = [not each.problem for each in routers] or [not problem]
    missed = not flag.no_way_back and passed_over(totals, flag.epoch)
    names = [own] if flag.share < 1 or missed or not all(following) else []
    names += [pairing.candidate.name] if flag.share and any(following) else []
    return Answering(list(dict.fromkeys(names)), problem)
