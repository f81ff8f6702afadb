"""One case of a chat workflow, played out turn by turn against the recorder."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from msgspec import structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.messages import Message, as_text, proposal
from noworse.core.trials import Outcome, ToolCall, Trial, Turn
from noworse.harness.providers.client import ModelClient, OnText
from noworse.harness.providers.faults import Fault
from noworse.harness.providers.formats.reply import Json, Reply
from noworse.harness.providers.routes import Route
from noworse.harness.providers.stream import read_stream
from noworse.harness.tasks.chat.agents import Agent, with_own_parts
from noworse.harness.tasks.chat.definition import ChatDefinition
from noworse.harness.tasks.chat.result import NotTheResult, ResultReader
from noworse.harness.tasks.chat.settings import system_content
from noworse.harness.tasks.chat.template import conversation_of
from noworse.harness.tasks.conversation import MISTRAL_ID, PORTABLE_ID, Conversation, sendable
from noworse.harness.tasks.interface import answered, unanswered
from noworse.harness.tasks.tools.recorder import Recorder
from noworse.harness.tasks.tools.validator import UNRECORDED, is_error, own_error
from noworse.testgen.corpus.system_prompt import is_the_specs_agent, system_texts

HELLO = [{"role": "user", "content": "Hello."}]
_NOTHING = Reply("", Outcome.GAP, None)


def opening(
    bundle: Bundle, messages: Iterable[Message], given: Mapping[str, Any] | None = None
) -> Conversation:
    """The system messages, the demonstrations and `messages`, fit for the bundle's provider.

    `given` is the input, with what it adds to the prompt or sends in its place.
    """
    texts = enumerate(system_texts(bundle.prompt, given := given or {}))
    system = [
        {"role": "system", "content": system_content(text, "" if later else bundle.cache)}
        for later, text in texts
    ]
    shown = bundle.demonstrations if is_the_specs_agent(given) else ()
    ids = MISTRAL_ID if bundle.provider == "mistral" else PORTABLE_ID
    return Conversation((*system, *shown, *messages), ids)


def request_body(bundle: Bundle, messages: Sequence[Message]) -> Json:
    """The request of one turn in OpenAI's form, for the messages of an `opening`."""
    tools = {"tools": list(bundle.tools)} if bundle.tools else {}
    return {"model": bundle.model, "messages": messages, **tools, **bundle.params}


class ChatCaller:
    def __init__(
        self,
        bundle: Bundle,
        route: Route,
        agent_of: Callable[[Case], Agent],
        chat: ChatDefinition,
        result: ResultReader,
    ) -> None:
        self.bundle = bundle
        self.route = route
        self._agent_of = agent_of
        self._max_turns, self._template = chat.max_turns, chat.template
        self.result = result

    async def warm_up(self) -> None:
        with suppress(Fault):
            await self.route.request(request_body(self.bundle, HELLO), api=self.bundle.api)

    def request_text(self, case: Case) -> str:
        bundle = with_own_parts(self.bundle, case.input)
        return as_text(request_body(bundle, self._opening(case).messages))

    def _opening(self, case: Case) -> Conversation:
        return opening(self.bundle, conversation_of(case, self._template), case.input)

    async def call(self, case: Case, client: ModelClient) -> Trial:
        conversation, agent = self._opening(case), self._agent_of(case)
        bundle = with_own_parts(self.bundle, case.input)
        result = self.result if bundle is self.bundle else agent.result
        recorder = Recorder(agent.validator, case)
        turns: list[Turn] = []
        while len(turns) < self._max_turns:
            turn, reply = await self.turn(request_body(bundle, conversation.messages), client)
            if turn.outcome is not Outcome.ANSWERED or not turn.calls:
                return _ended([*turns, turn], result)
            turns.append(_answer(turn, reply, conversation, recorder))
            # With one turn, the choice of calls is the whole answer.
            if self._max_turns == 1 or any(_is_final(c, agent) for c in turns[-1].calls):
                return _ended(turns, result)
        error = f"It was still calling tools after {self._max_turns} turns."
        return Trial(Outcome.LOOP, tuple(turns), time.time(), error=error)

    def outdated(self, case: Case, trial: Trial) -> bool:
        return Recorder(self._agent_of(case).validator, case).rejects_otherwise(trial)

    async def turn(
        self, body: Json, client: ModelClient, on_text: OnText | None = None
    ) -> tuple[Turn, Reply]:
        """One round trip. The request is made before the clock starts."""
        replies = [_NOTHING]
        try:
            url, headers, content = await self.route.request(
                body, client.local_url, self.bundle.api
            )
        except Fault as fault:
            return await client.turn(partial(_fail, fault)), _NOTHING

        async def read(response: Any) -> Reply:
            replies.append(await read_stream(response, on_text))
            return replies[-1]

        return await client.turn(lambda: client.http.post(url, headers, content, read)), replies[-1]


def _is_final(call: ToolCall, agent: Agent) -> bool:
    """The log of an agent that hands off holds no result of that call: the next agent's does."""
    tool = agent.validator.tools.get(call.name)
    has_run = not is_error(call.result) or own_error(call.result) == UNRECORDED
    return tool is not None and tool.spec.final and has_run


def _ended(turns: list[Turn], result: ResultReader) -> Trial:
    if turns[-1].outcome is not Outcome.ANSWERED:
        return unanswered(turns)
    try:
        return answered(turns, result(turns))
    except NotTheResult as error:
        return Trial(Outcome.UNPARSEABLE, tuple(turns), time.time(), error=str(error)[:600])


def _answer(turn: Turn, reply: Reply, conversation: Conversation, recorder: Recorder) -> Turn:
    """Add the reply and the recorder's answers to the conversation, and to the turn."""
    calls = tuple(
        structs.replace(conversation.identified(call), result=recorder.answer(call))
        for call in turn.calls
    )
    signed = zip(calls, reply.signatures, strict=True)
    proposals = [proposal(sendable(call)) | signature for call, signature in signed]
    said = {"role": "assistant", "content": turn.text or None, "tool_calls": proposals}
    conversation.messages.append(said | reply.reasoning)
    for call in calls:
        conversation.answer(call)
    return structs.replace(turn, calls=calls)


async def _fail(fault: Fault) -> NoReturn:
    raise fault
