"""A logged conversation, cut where a user has spoken, with what its tools answered."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from noworse.core.messages import Message
from noworse.logs.entries import LoggedCall, Skip
from noworse.logs.normalize import unpacked

Turns = Literal["last", "first", "every"]

CUT_OFF = "The log ends in a tool call that has no result, so none is recorded for it"
TAKEN_AS_REPLY = "The last message is the assistant's. It is taken to be the reply, and is not sent"
_MAY_HOLD_THE_REPLY = ("chat", "arguments", "table", "mapped", "Langfuse data set")


class ToolExchange(NamedTuple):
    position: int
    tool: str
    args: Any
    result: Any


class Cut(NamedTuple):
    messages: list[Message]
    tool_results: dict[str, list[dict[str, Any]]]
    is_new: bool
    """False for a request that only hands back a tool's result, within a turn already counted."""


def refuse_prefill(messages: list[Message], call: LoggedCall, notes: set[str]) -> None:
    """Without the words that the model was to go on from, it would be another request."""
    if messages[-1]["role"] != "assistant" or "tool_calls" in messages[-1]:
        return
    if call.layout not in _MAY_HOLD_THE_REPLY:
        raise Skip("ends in the assistant's own words (a prefill), which a case cannot send")
    if "model" in call.fields:
        notes.add(TAKEN_AS_REPLY)


def cuts(
    messages: list[Message], turns: Turns, notes: set[str], handed_over: int | None = None
) -> Iterator[Cut]:
    """An agent that took over after message `handed_over` is asked there, and nowhere before.

    So is one that the app has told something in a system message since it last spoke.
    """
    if len(messages) == 1 and messages[0]["role"] == "user":
        yield Cut(messages, {}, True)
        return
    spoken = [index for index, message in enumerate(messages) if message["role"] == "user"]
    if not spoken:
        raise Skip("has no message from a user")
    chosen = {"last": spoken[-1:], "first": spoken[:1], "every": spoken}[turns]
    if turns != "first" and (told := _last_system(messages, spoken[-1])):
        chosen, handed_over = [*chosen[:-1], told], handed_over and max(handed_over, told)
    chosen = [_with_system(messages, n) for n in (chosen if handed_over is None else [handed_over])]
    exchanges = _paired(messages, chosen[-1] + (handed_over is not None), notes)
    for index in chosen:
        is_new = messages[-1]["role"] != "tool" or index == len(messages) - 1
        yield Cut(messages[: index + 1], _recorded(exchanges, index), is_new)


def _last_system(messages: list[Message], after: int) -> int | None:
    later = range(len(messages) - 1, after, -1)
    return next((index for index in later if messages[index]["role"] == "system"), None)


def _with_system(messages: list[Message], index: int) -> int:
    """The last of the system messages right after this one. Apps put retrieved passages there."""
    while index + 1 < len(messages) and messages[index + 1]["role"] == "system":
        index += 1
    return index


def _paired(messages: list[Message], last_kept: int, notes: set[str]) -> list[ToolExchange]:
    """Numbers the calls anew too: logs reuse ids, leave them out, and make them very long."""
    exchanges, calls = [], 0
    waiting: dict[str, list[tuple[int, Message]]] = {}
    for position, message in enumerate(messages):
        for call in message.get("tool_calls", ()):
            waiting.setdefault(str(call["id"] or ""), []).append((position, call))
            call["id"] = f"call_{(calls := calls + 1)}"
        if message["role"] != "tool":
            continue
        if call := _answered(waiting, message):
            message["tool_call_id"] = call["id"]
            tool, args = call["function"]["name"], unpacked(call["function"]["arguments"])
            exchanges.append(ToolExchange(position, tool, args, unpacked(message["content"])))
        elif position < last_kept:
            raise Skip("has a tool result without its call, which no provider accepts")
    for position, call in (entry for entries in waiting.values() for entry in entries):
        if position < last_kept:
            reason = "has a tool call without its result, which no provider accepts"
            raise Skip(reason, call["function"]["name"][:60])
        notes.add(CUT_OFF)
    return exchanges


def _answered(waiting: dict[str, list[tuple[int, Message]]], result: Message) -> Message | None:
    name = result.pop("name")
    calls = waiting.get(str(result["tool_call_id"] or "")) or waiting.get("", [])
    if not calls and name and not result["tool_call_id"]:
        by_name = (
            each for each in waiting.values() if each and each[0][1]["function"]["name"] == name
        )
        calls = next(by_name, [])
    named = (i for i, (_, call) in enumerate(calls) if name in (None, call["function"]["name"]))
    return calls.pop(next(named, 0))[1] if calls else None


def _recorded(exchanges: list[ToolExchange], cut: int) -> dict[str, list[dict[str, Any]]]:
    """Every answer after the cut, in order. Of those before it, the last to each other request."""
    later = [exchange for exchange in exchanges if exchange.position > cut]
    earlier = {(each.tool, repr(each.args)): each for each in exchanges if each.position <= cut}
    for exchange in later:
        earlier.pop((exchange.tool, repr(exchange.args)), None)
    results: dict[str, list[dict[str, Any]]] = {}
    for _, tool, args, result in [*later, *earlier.values()]:
        if isinstance(args, dict):
            results.setdefault(tool, []).append({"args": args, "result": result})
    return results
