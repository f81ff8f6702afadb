"""CPU and memory of a command with every process that it starts. Linux only."""

import ctypes
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.workload import cpu_seconds, measure

_SET_CHILD_SUBREAPER = 36
_SAMPLE_SECONDS = 0.25


class MeasuredTree(NamedTuple):
    cpu: float
    own_cpu: float
    """Of the command's own process."""
    megabytes: float
    """The highest sum of proportional set sizes, in which a shared page counts once."""
    output: str


def measure_tree(*command: object, **options: Any) -> MeasuredTree:
    # A process that its parent leaves behind then becomes ours, and its CPU is not lost.
    assert ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    others, sizes, own = _children(os.getpid()), [0.0], []

    def watch(pid: int) -> None:
        while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            sizes.append(sum(map(_megabytes, _children(os.getpid()) - others)))
            time.sleep(_SAMPLE_SECONDS)
        own.append(cpu_seconds(pid))

    ran = measure(*command, watch=watch, **options)
    cpu = ran.cpu
    while left := _children(os.getpid()) - others:
        usage = os.wait4(left.pop(), 0)[2]
        cpu += usage.ru_utime + usage.ru_stime
    return MeasuredTree(cpu, own[0], max(sizes), ran.output)


def _children(pid: int) -> set[int]:
    found: set[int] = set()
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found.update(map(int, (thread / "children").read_text().split()))
    return found


def _megabytes(pid: int) -> float:
    """With its descendants. One that has just ended has none."""
    try:
        kilobytes = re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    except OSError:
        return 0.0
    return sum(map(int, kilobytes)) / 1024 + sum(map(_megabytes, _children(pid)))
