"""Calls the app's function for each case that noworse sends, many at a time.

A line in is `{"case", "input", "alone"}`. A line out has the `case`, and its `value` or `error`.
The first line out, with an empty `case`, says how the import went.
"""

from __future__ import annotations

import asyncio
import functools
import importlib
import inspect
import json
import os
import queue
import sys
import threading
import time
import traceback
import typing

import noworse_booking as booking
import noworse_replace
from noworse_values import as_json

if typing.TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, BinaryIO, TextIO

_GRACE_SECONDS = 2.0
"""How long a case stays open for the threads and tasks that it left running."""
_MOST_WAITS_IN_VAIN = 4
_PATIENCE = 0.5
"""The most seconds that the next case waits for room. noworse allows for it in `timeout`."""
_QUIET_NAPS = 3
_NAP = 0.0005
_HERE = os.path.dirname(__file__)  # noqa: PTH120


def _take_pipes() -> tuple[BinaryIO, TextIO]:
    """What the app prints, from Python or from C, goes with its errors. It reads no case."""
    cases, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return cases, answers


def _described(error: BaseException) -> str:
    """The error, and the last line of the app's own that led to it."""
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    frames = traceback.extract_tb(error.__traceback__)
    root = os.getcwd() + os.sep  # noqa: PTH109
    own = [f for f in frames if f.filename.startswith(root) and "site-packages" not in f.filename]
    own = [frame for frame in own if not frame.filename.startswith(_HERE)]
    return f"{text} ({own[-1].filename[len(root) :]}:{own[-1].lineno})" if own else text


def _load(ref: str) -> Callable[..., Any]:
    module, _, name = ref.partition(":")
    function = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    # A misspelt one would leave the real function in place.
    for each in noworse_replace.modules():
        importlib.import_module(each)
    if not callable(function):
        raise TypeError(f"`{name}` is not a function")
    return function


def _converters(function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """For the parameters that are declared as a pydantic model or a dataclass."""
    try:
        hints = typing.get_type_hints(function)
    except Exception:
        return {}
    found = {}
    for name, kind in hints.items():
        if hasattr(kind, "model_validate"):
            found[name] = kind.model_validate
        elif hasattr(kind, "__dataclass_fields__"):
            found[name] = lambda fields, kind=kind: kind(**fields)
    return found


def _joined(pieces: list[Any]) -> Any:
    """What a generator yields. Pieces of text are one streamed reply."""
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


async def _awaited(value: Any, tag: str) -> tuple[Any, SystemExit | None]:
    work = booking.current.get()
    booking.begin(tag)
    booking.current.set(work)
    if inspect.isasyncgen(value):
        return _joined([piece async for piece in value]), None
    try:
        return await value, None
    except SystemExit as error:
        # It would stop the loop, and every other case with it.
        return None, error


def _is_busy() -> bool:
    """Whether other threads use the interpreter. One that holds it also makes a nap end late."""
    began, used = time.monotonic(), time.process_time() - time.thread_time()
    time.sleep(_NAP)
    used = time.process_time() - time.thread_time() - used
    return used > _NAP / 5 or time.monotonic() - began > 3 * _NAP


class Worker:
    def __init__(self, function: Callable[..., Any], answers: TextIO) -> None:
        self._function, self._answers = function, answers
        self._converters = _converters(function)
        self._lock = threading.Lock()
        self._waits_in_vain = 0
        # One loop for all cases, since an async client is tied to the loop that first used it.
        self._loop, self._main_loop = asyncio.new_event_loop(), asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._waiting: queue.SimpleQueue[tuple[dict[str, Any], float]] = queue.SimpleQueue()
        self._running: set[str] = set()
        threading.Thread(target=self._admit, daemon=True).start()

    def run_soon(self, order: dict[str, Any]) -> None:
        self._waiting.put((order, time.monotonic()))

    def _admit(self) -> None:
        """Cases that queue for one interpreter all take equally long, which hides a slow model.
        So a case begins when the others leave it room, and that wait is not its time."""
        while True:
            order, arrived = self._waiting.get()
            deadline, quiet = time.monotonic() + _PATIENCE, 0
            while self._running and quiet < _QUIET_NAPS and time.monotonic() < deadline:
                quiet = 0 if _is_busy() else quiet + 1
            self._running.add(order["case"])
            held = time.monotonic() - arrived
            threading.Thread(target=self.run, args=(order, held), daemon=True).start()

    def run(self, order: dict[str, Any], held: float = 0.0) -> None:
        work = booking.begin(order["case"])
        answer = self._answer(order)
        ended = time.monotonic()
        self._running.discard(order["case"])
        booking.begin(None)
        if work:
            self._wait_for(work, ended + _GRACE_SECONDS)
        head = {"case": order["case"], "lingered": time.monotonic() - ended + held}
        with self._lock:
            self._answers.write(f"{json.dumps(head)[:-1]}, {answer}}}\n")
            self._answers.flush()

    def _answer(self, order: dict[str, Any]) -> str:
        try:
            convert = self._converters
            given = {k: convert[k](v) if k in convert else v for k, v in order["input"].items()}
            inspect.signature(self._function).bind(**given)
        except Exception as error:
            return (
                f'"wrong_input": true, "error": {json.dumps(f"does not take the input: {error}")}'
            )
        try:
            value = self._finished(self._function(**given), order["case"])
        except BaseException as error:
            return f'"error": {json.dumps(_described(error))}'
        try:
            return f'"value": {as_json(value)}'
        except Exception as error:
            return f'"error": {json.dumps(f"The app returned no JSON: {error}.")}'

    def _finished(self, value: Any, tag: str) -> Any:
        if inspect.isgenerator(value):
            return _joined(list(value))
        if not (inspect.isawaitable(value) or inspect.isasyncgen(value)):
            return value
        waiting = _awaited(value, tag)
        if threading.current_thread() is threading.main_thread():
            value, error = self._main_loop.run_until_complete(waiting)
        else:
            value, error = asyncio.run_coroutine_threadsafe(waiting, self._loop).result()
        if error:
            raise error
        return value

    def _wait_for(self, work: booking.Work, deadline: float) -> None:
        while self._waits_in_vain < _MOST_WAITS_IN_VAIN and not all(e() for e in work.pending):
            if time.monotonic() > deadline:
                self._waits_in_vain += 1
                return
            if threading.current_thread() is threading.main_thread():
                self._main_loop.run_until_complete(asyncio.sleep(0.002))
            else:
                time.sleep(0.002)


def main() -> None:
    cases, answers = _take_pipes()
    root = os.getcwd()  # noqa: PTH109
    sys.path[:1] = [root, os.path.join(root, "src")]  # noqa: PTH118
    ref = sys.argv.pop(1)
    try:
        worker = Worker(_load(ref), answers)
    except BaseException as error:
        print(json.dumps({"case": "", "error": _described(error)}), file=answers, flush=True)
        os._exit(1)
    print(json.dumps({"case": ""}), file=answers, flush=True)
    for line in cases:
        order = json.loads(line)
        if order["alone"]:
            # Where the app was imported: a SQLite connection or a signal works only there.
            worker.run(order)
        else:
            worker.run_soon(order)
    os._exit(0)


if __name__ == "__main__":
    main()
