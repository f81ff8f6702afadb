"""What the proxy does with each request of one side's processes: book it, send it, check it."""

import re
import time
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from aiohttp import web
from msgspec import structs

from noworse.core.cases import Case
from noworse.core.errors import Halt, InputError, Where
from noworse.core.messages import as_text
from noworse.core.trials import Outcome, ToolCall, Turn
from noworse.core.verdicts import Finding
from noworse.harness.proxy.app_request import AppRequest, read_app_request
from noworse.harness.proxy.contents import (
    first_words,
    offered_tools,
    require_checkable,
    system_text,
)
from noworse.harness.proxy.exchange import RefusedPart
from noworse.harness.proxy.passing import BYTES_PER_TOKEN
from noworse.harness.proxy.replies import json_response
from noworse.harness.proxy.rewriting import rewritten
from noworse.harness.proxy.server import Arrival, refusal
from noworse.harness.proxy.upstream import Forwarded, Upstream
from noworse.harness.tasks.app.case_run import CaseRun
from noworse.harness.tasks.app.models import same_id
from noworse.harness.tasks.app.pool import Pool, PooledProcess
from noworse.harness.tasks.app.processes import CASE_HEADER
from noworse.harness.tasks.app.repaired_texts import RepairedTexts
from noworse.harness.tasks.app.tools import as_requested, scalars
from noworse.harness.tasks.hosting import Meter, Refusal
from noworse.harness.tasks.interface import CallableModel
from noworse.harness.tasks.tools.validator import includes

if TYPE_CHECKING:
    from noworse.harness.tasks.app.program import AppProgram

_RECORDER = "recorder"
_AT_START = Case(id="", input={}, digest="", where=Where(""))
_MOST_TOKENS_GUESSED = 50_000
"""A larger request is mostly media, whose base64 says nothing of its tokens."""


class RequestHandler:
    def __init__(self, program: "AppProgram", meter: Meter, pool: Pool) -> None:
        self.error: InputError | None = None
        """What no run can get past."""
        self.abandoned: set[str] = set()
        """The tags of cases that were given up, and that the app may still be working on."""
        self._program, self._meter, self._pool = program, meter, pool
        self._own = Upstream(program.route, program.fitting)
        self._constants = program.constants()
        self.repaired = RepairedTexts(program.replacements, self._constants, meter)
        self._others: dict[str, Upstream] = {}
        self._starts: dict[str, CaseRun] = {}

    async def __call__(self, arrival: Arrival) -> web.StreamResponse:
        member = self._pool.members.get(arrival.token)
        if member is None or arrival.request.method != "POST":
            return refusal("noworse's proxy passes on model calls, and nothing else.", 404)
        if (run := self._booked(member, arrival)) is None:
            return refusal("noworse cannot tell which case this call is for.")
        if run.requests >= (most := self._program.app.max_calls):
            run.end(Outcome.LOOP, f"It was still calling after {most} calls (`max_calls`).")
        response = None
        if not run.ended:
            with run.request():
                response = await self._served(arrival, run)
        return refusal(run.ended[1]) if run.ended else response or refusal("It was not sent.")

    def _booked(self, member: PooledProcess, arrival: Arrival) -> CaseRun | None:
        """The tag is only for the books. The port has already chosen the model."""
        if not member.ready:
            # What an app asks as it starts is paid for, and is the cost of no case.
            return self._starts.setdefault(arrival.token, self._program.new_run(_AT_START))
        if not member.awake:
            self._pool.wake(member)
        tag = "" if self._program.app.isolate else arrival.request.headers.get(CASE_HEADER, "")
        if tag in member.runs or tag in self.abandoned:
            return member.runs.get(tag)
        if tag or not member.runs:
            self._meter.void(
                "was called by the app outside any case, so the call cannot be booked",
                "Have the app finish its calls before it answers. If a long-lived worker makes "
                "them, set `isolate: true` under `app`.",
            )
            return None
        self._pool.stop_sharing()
        if len(member.runs) == 1:
            return next(iter(member.runs.values()))
        for run in member.runs.values():
            run.must_rerun = True
        return None

    async def _served(self, arrival: Arrival, run: CaseRun) -> web.Response | None:
        try:
            if arrival.origin == _RECORDER:
                return json_response({"result": self._recorded(arrival.content, run)})
            headers = arrival.request.headers
            asked = read_app_request(arrival.origin, arrival.path, arrival.content, headers)
            require_checkable(asked)
            run.read_results(asked)
            began = time.monotonic()
            forwarded = await self._forwarded(asked, run)
            self._book(asked, forwarded, run)
            if arrival.abandoned and _mostly_waited(forwarded.turn, time.monotonic() - began):
                run.end(Outcome.GAP, "The app gave up on a call that noworse held back or retried.")
            return forwarded.response
        except RefusedPart as part:
            problem = f"The app made a request that noworse cannot pass on: {part.problem}"
            self.error = self.error or InputError(problem, part.remedy, self._program.where)
        except InputError as error:
            self.error = self.error or error
        except Halt:
            pass
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            problem = f"The app sent a request that is not in its vendor's format ({error!r})."
            self.error = self.error or InputError(problem, "", self._program.where)
        run.end(Outcome.GAP, str(self.error or "The spend cap was reached."))
        return None

    async def _forwarded(self, asked: AppRequest, run: CaseRun) -> Forwarded:
        free, label = asked.wire == "free", None
        if not free and same_id(asked.model, asked.origin, self._program.moved):
            model, upstream = self._meter.side, self._own
            asked = rewritten(asked, self._program.replacements)
        else:
            label = f"{asked.origin}/{asked.model or asked.endpoint}"
            model, route = self._program.models.other(label, free)
            self._require_price(model)
            if label not in self._others:
                self._others[label] = Upstream(route)
            upstream = self._others[label]
        self.repaired.check(asked.body, run, "another part of a request")
        tokens = min(len(asked.content) // BYTES_PER_TOKEN, _MOST_TOKENS_GUESSED)
        return await self._meter.paid(model, tokens, partial(upstream.send, asked, label=label))

    def _require_price(self, model: CallableModel) -> None:
        if model.facts.price is None:
            name = as_text([model.bundle.model])[1:-1]
            raise Refusal(
                Finding(
                    code="unpriced",
                    severity="error",
                    message=f"The app also calls `{model.bundle.model}` at {model.vendor}, and no "
                    "price is known for it. The app's cost cannot be judged, so it was not called.",
                    fix=f"Add to {self._program.models.workspace.path.name}:\nmodels:\n  {name}:"
                    "\n    price: {input: ..., output: ...}  # USD per million tokens",
                    where=self._program.where,
                )
            )

    def _book(self, asked: AppRequest, forwarded: Forwarded, run: CaseRun) -> None:
        turn = forwarded.turn
        offered = offered_tools(asked) if turn.calls else {}
        calls = tuple(as_requested(call, offered, asked.content) for call in turn.calls)
        run.changes |= dict.fromkeys(forwarded.changes)
        system = system_text(asked)
        step = self._constants.step_of(system) if asked.is_chat else asked.endpoint
        opening = first_words(asked) if asked.is_chat else ""
        constant, in_user = map(self._constants.key_in, (system, opening))
        run.add(
            structs.replace(turn, calls=calls, step=step, constant=constant, user_constant=in_user)
        )

    def _recorded(self, content: bytes, run: CaseRun) -> Any:
        """What a replaced function returns. It is a call of its own, unless the model made it."""
        told = msgspec.json.decode(content)
        name, arguments = re.split(r"[:.]", told["ref"])[-1], told["args"]
        recorded = [e for e in run.case.tool_results.get(name, ()) if includes(e.args, arguments)]
        best = max(recorded, key=lambda entry: len(entry.args), default=None)
        result = (best or self._program.app.replace[told["ref"]]).result
        kept = "" if result is None else result
        if proposed := [each for each in run.open_calls() if each[2].name == name]:
            same = (e for e in proposed if includes(arguments, self._arguments(e[2])))
            run.answer(*next(same, proposed[0])[:2], kept)
        else:
            call = ToolCall("", name, as_text(arguments), kept, cited=tuple(scalars(arguments)))
            run.add(Turn((), calls=(call,)))
        return result

    def _arguments(self, call: ToolCall) -> dict[str, Any]:
        return self._program.validator.read(call).arguments


def _mostly_waited(turn: Turn, seconds: float) -> bool:
    """Whether the model's last attempt took less than half of the time."""
    return not turn.attempts or turn.attempts[-1].ms < 500 * seconds
