"""Draws one candidate's pairs of answers, until its audit is settled or has enough for a review."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import structs

from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.evidence import Sampling
from noworse.core.trials import Trial
from noworse.harness.judge.audit_status import AuditStatus, by_label_or_judge
from noworse.harness.judge.draws import Draw, draws
from noworse.harness.judge.grader import answer_of, graded
from noworse.harness.judge.records import Answer, Audit, JudgeStore, Pair, PastPair
from noworse.harness.judge.rescoring import rescored
from noworse.harness.plan.judge_check import audit_terms, most_pairs
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.runner.store import RECENT_SECONDS
from noworse.harness.tasks.interface import CallableModel

_KEPT_SECONDS = 30 * 24 * 3600
"""For so long an audit goes on with the answers that people were given to read."""

_BATCH = 50
_COVERED = 500
"""Where the judge is the standard, a pass takes as many pairs as cases, up to this many."""

_Slot = tuple[str, int]


def audits_since(runner: Runner) -> float:
    """An audit by people that began before this is over. A fresh run ends them all."""
    is_fresh = runner.since >= runner.started
    return runner.started - (0 if is_fresh else _KEPT_SECONDS)


class Auditor:
    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        store: JudgeStore,
        candidate: CallableModel,
        cases: Sequence[Case],
        sampling: Sampling,
        series: str = "",
    ) -> None:
        assert plan.spec.judge
        self._plan, self._runner, self._store = plan, runner, store
        self._sides, self._cases, self._sampling = (plan.incumbent, candidate), cases, sampling
        self._series, self._labels = series, store.labels()
        self._standard = plan.spec.judge.standard
        self._chance = plan.spec.judge.chance(len(cases))
        subject = plan.name, plan.incumbent.key, candidate.key
        self._key = digest(*subject, series, self._standard)
        self._peoples_key = digest(*subject, series, "people")
        self._settled_key = digest(*subject, "settled")
        """Of a copy of the last audit that people settled, which outlasts a new try."""
        self._kept: dict[_Slot, Pair] = {}
        self._audited: dict[_Slot, Pair | None] = {}
        self.halted: str | None = None

    async def run(self, candidates: int, share: float) -> AuditStatus:
        """`share` is this try's share of the risk, which the `candidates` divide among them."""
        if self._standard == "judge" and (failure := self._peoples_failure()):
            self._store.set_aside(self._plan.name, self._sides[1].name)
            return failure
        stored = self._store.audit(self._key)
        earlier = self._earlier(stored)
        started, share = (
            (earlier.started, earlier.share) if earlier else (self._runner.started, share)
        )
        terms = audit_terms(self._plan, self._sampling, candidates, share)
        audit = Audit(standard=self._standard, started=started, share=share, terms=terms)
        audit.past = self._past(stored, replaced=not earlier) if stored else []
        status = await self._fill(audit, earlier)
        # A halt must not replace the pairs that people may be reading with fewer.
        cut_short = earlier and self.halted and len(audit.pairs) < len(earlier.pairs)
        kept = earlier if earlier and cut_short else audit
        for each in (kept, stored) if self._standard == "people" else ():
            if each and AuditStatus(each, self._labels).settled:
                self._put(self._settled_key, each)
                break
        self._put(self._key, kept)
        return status

    def _put(self, key: str, audit: Audit) -> None:
        self._store.put_audit(key, self._plan.name, self._sides[1].name, audit)

    def _peoples_failure(self) -> AuditStatus | None:
        """People read only some answers, so a kind judge's grades of the rest would drown them."""
        for key in (self._peoples_key, self._settled_key):
            if audit := self._store.audit(key):
                today = rescored(self._plan, self._sides, audit)
                today.past = self._past(audit, replaced=False)
                status = AuditStatus(today, self._labels)
                if status.settled:
                    return status if status.failed else None
        return None

    def _past(self, stored: Audit, *, replaced: bool) -> list[PastPair]:
        """New answers do not undo bad text on a critical case, or one could try until it passed."""
        plan, by_people = self._plan, stored.standard == "people"
        until = stored.started + (_KEPT_SECONDS if by_people else RECENT_SECONDS)
        # A missed label or assertion is remembered with the calls.
        ended = [PastPair(pair, until) for pair in stored.critical if replaced and pair.new.sound]
        cases = {(c.digest, plan.rubric_of(c)): c for c in plan.cases if c.critical}
        held = {}
        for each in (*stored.past, *ended):
            pair, case = each.pair, cases.get((each.pair.digest, each.pair.rubric))
            if (
                case
                and each.until > self._runner.started
                and self._reads_alike(pair, case)
                and (by_people or pair.judge == self._judge)
            ):
                renamed = structs.replace(pair, case=case.id)
                held[pair.old.key, pair.new.key] = PastPair(renamed, each.until)
        return list(held.values())

    def _reads_alike(self, pair: Pair, case: Case) -> bool:
        """Whether the same text would be judged today."""
        model, value = self._sides[1].bundle.model, pair.trials[1].value
        return answer_of(self._plan, model, case, value, sound=True).key == pair.new.key

    def _earlier(self, audit: Audit | None) -> Audit | None:
        runner = self._runner
        oldest = audits_since(runner) if self._standard == "people" else runner.since
        if audit is None or audit.started < oldest:
            return None
        self._kept = {(p.digest, p.repeat): p for p in (*audit.critical, *audit.pairs)}
        if self._standard == "people":
            # With another judge or coin on pairs that have labels, one could try until it passed.
            read = audit.pairs[: AuditStatus(audit, self._labels).labelled_up_to]
            self._audited = {(p.digest, p.repeat): p for p in read}
            self._audited |= dict.fromkeys(audit.lost if read else ())
        return audit

    async def _fill(self, audit: Audit, earlier: Audit | None) -> AuditStatus:
        audit.critical = [pair for _, pair in await self._pairs(self._critical()) if pair]
        due = list(self._draws())
        before = {(pair.digest, pair.repeat) for pair in earlier.pairs} if earlier else set()
        done = max((n for n, draw in enumerate(due, 1) if draw.slot in before), default=0)
        await self._extend(audit, due[:done])
        status = AuditStatus(audit, self._labels)
        # Topping up after every few labels would pay for pairs that nobody will need.
        if earlier and status.needs_pairs and status.prepared > 1 / 3:
            return status
        for start in range(done, len(due), _BATCH):
            if self.halted or not self._wants_more(status):
                break
            await self._extend(audit, due[start : start + _BATCH])
            status = AuditStatus(audit, self._labels)
        return status

    def _wants_more(self, status: AuditStatus) -> bool:
        audit = status.audit
        if status.failed or len(audit.lost) > max(len(audit.pairs), _BATCH // 2):
            return False
        if self._standard == "judge":
            return status.needs_pairs or len(audit.pairs) < min(len(self._cases), _COVERED)
        return status.needs_pairs and status.prepared < 1

    def _draws(self) -> Iterator[Draw]:
        # As a sample of traffic, a case tells nothing new when it is drawn again.
        again = self._sampling.claim == "corpus"
        stream = draws(self._cases, f"{self._plan.name}:{self._series}", replace=again)
        return islice(stream, most_pairs(len(self._cases), self._sampling))

    def _critical(self) -> list[Draw]:
        """Those that an optimizer trained on too: a critical case must hold wherever it is."""
        critical = (case for case in self._plan.cases if case.critical)
        return [Draw(case, n, 0.0) for case in critical for n in range(self._sampling.repeats)]

    async def _extend(self, audit: Audit, batch: Sequence[Draw]) -> None:
        for draw, pair in await self._pairs(batch):
            said = [by_label_or_judge(a, self._labels) for a in pair.answers] if pair else []
            if pair and (self._standard == "people" or None not in said):
                audit.pairs.append(pair)
            else:
                audit.lost.append(draw.slot)
                if pair:
                    audit.one_sided += bool(said[0]) - bool(said[1])
                grades = (answer.grade for answer in pair.answers) if pair else ()
                why = (grade.reason for grade in grades if grade and grade.acceptable is None)
                audit.problem = next(why, audit.problem)

    async def _pairs(self, batch: Sequence[Draw]) -> list[tuple[Draw, Pair | None]]:
        """Up to the first that a halt kept from being made. None stands for a gap."""
        plan, runner = self._plan, self._runner
        made = [(draw, self._pair(draw, trials)) for draw, trials in await self._trials(batch)]
        read = [(draw.case, answer) for draw, pair in made if pair for answer in pair.answers]
        answers = iter(await graded(plan, runner, read))
        # People need no judge, so its outage stops only an audit of which it is the standard.
        judge = plan.judge_model if self._standard == "judge" else None
        halts = (runner.halted(model) for model in (*self._sides, judge) if model)
        self.halted = next((str(halt) for halt in halts if halt), None)
        return [
            (draw, pair and structs.replace(pair, old=next(answers), new=next(answers)))
            for draw, pair in made
        ]

    async def _trials(self, batch: Sequence[Draw]) -> list[tuple[Draw, tuple[Trial, Trial] | None]]:
        old, new = self._sides
        wanted = [d for d in batch if d.slot not in self._kept and d.slot not in self._audited]
        jobs = [self._job(side, draw) for draw in wanted for side in (old, new)]
        trials = await self._runner.run(jobs, old)
        called = {d.slot: two for d, *two in zip(wanted, trials[::2], trials[1::2], strict=True)}
        found: list[tuple[Draw, tuple[Trial, Trial] | None]] = []
        for draw in batch:
            if draw.slot not in called:
                kept = self._kept.get(draw.slot)
                found.append((draw, kept.trials if kept else None))
                continue
            first, second = called[draw.slot]
            if first is None or second is None:
                break
            found.append((draw, (first, second)))
        return found

    def _job(self, side: CallableModel, draw: Draw) -> Job:
        """A pinned model may be gone, so its answers are taken in turn."""
        repeat = draw.repeat % self._sampling.max_repeats if side.pinned else draw.repeat
        return Job(side, draw.case, repeat, self._series)

    def _pair(self, draw: Draw, trials: tuple[Trial, Trial] | None) -> Pair | None:
        if trials is None:
            return None
        case, audited = draw.case, self._audited.get(draw.slot)
        old, new = (self._answer(side, draw, trial) for side, trial in enumerate(trials))
        if old is None or new is None:
            return None
        return Pair(
            case=case.id,
            digest=case.digest,
            repeat=draw.repeat,
            rubric=self._plan.rubric_of(case),
            tags=case.tags,
            old=old,
            new=new,
            trials=trials,
            judge=self._judge,
            chance=(chance := audited.chance if audited else self._chance),
            picked=draw.coin < chance,
        )

    @property
    def _judge(self) -> str:
        return self._plan.judge_model.key if self._plan.judge_model else ""

    def _answer(self, side: int, draw: Draw, trial: Trial) -> Answer | None:
        """Scored by today's labels and assertions, with the grade that it has had."""
        plan, model = self._plan, self._sides[side]
        seen = plan.trial_scorer.observe(model, draw.case, trial)
        if seen.gap:
            return None
        answer = answer_of(
            plan, model.bundle.model, draw.case, trial.value, sound=not seen.is_wrong
        )
        kept = self._kept.get(draw.slot)
        if not kept or (before := kept.answers[side]).key != answer.key or not before.grade:
            return answer
        holds = kept.judge == self._judge and before.grade.acceptable is not None
        if holds or draw.slot in self._audited:
            return structs.replace(answer, grade=before.grade)
        return answer
