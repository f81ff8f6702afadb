"""Where the CPU of a call goes under --ray, on a real cluster of this machine's own.

Run `python -m benchmarks.cluster`. Each figure is the difference between a large run and a small
one, so that start-up is left out. The driver's share is the one that no more workers can shrink.
"""

import json
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.model_server import calls_since_asked, serving
from benchmarks.workload import cpu_seconds, measure, print_table, write_project
from testkit.ray_cluster import Nodes, ray_nodes

SMALL, LARGE = 1_000, 16_000
DELAY, CONCURRENCY = 0.05, 256

_DRIVER = """
import atexit, pathlib, time
from noworse.harness.cli import main
atexit.register(lambda: pathlib.Path("cpu").write_text(str(time.process_time())))
main()
"""


@contextmanager
def _workers_cpu(nodes: Nodes | None) -> Iterator[dict[int, float]]:
    """Seconds by process id. They are sampled, since the workers end with the run."""
    seconds: dict[int, float] = {}
    over = threading.Event()

    def sample() -> None:
        while nodes and not over.wait(0.2):
            for pid in nodes.workers():
                with suppress(OSError):
                    seconds[pid] = cpu_seconds(pid)

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield seconds
    finally:
        over.set()
        sampler.join()


def _run(url: str, nodes: Nodes | None, cases: int) -> list[float]:
    """Seconds of the driver's CPU, the relay's, the workers', and the wall clock."""
    if nodes:
        nodes.order("idle")
    command = [sys.executable, "-c", _DRIVER, "migrate", "--exhaustive", "--json"]
    command += ["--ray", nodes.address] if nodes else []
    with tempfile.TemporaryDirectory() as folder, _workers_cpu(nodes) as workers:
        project = write_project(Path(folder, "project"), url, cases, concurrency=CONCURRENCY)
        ran = measure(*command, cwd=project, env=nodes.env if nodes else None)
        driver = float((project / "cpu").read_text())
    assert json.loads(ran.output)["migrations"][0]["candidates"][0]["calls"] == cases
    assert calls_since_asked(url) == 2 * cases
    return [driver, ran.cpu - driver, sum(workers.values()), ran.wall]


def _row(name: str, url: str, nodes: Nodes | None) -> list[str]:
    small, large = _run(url, nodes, SMALL), _run(url, nodes, LARGE)
    driver, relay, workers, wall = (
        (more - less) / (2 * (LARGE - SMALL)) for less, more in zip(small, large, strict=True)
    )
    away = [f"{each * 1000:.2f}" if nodes else "" for each in (relay, workers)]
    return [name, f"{driver * 1000:.2f}", *away, f"{1 / wall:,.0f}", f"{1 / driver:,.0f}"]


def main() -> None:
    with serving(DELAY) as url:
        rows = [_row("no Ray", url, None)]
        for workers in (1, 2, 4):
            with ray_nodes(workers) as nodes:
                rows.append(_row(str(workers), url, nodes))
    header = ["workers", "driver, ms", "relay, ms", "workers, ms", "calls/s", "driver's ceiling"]
    print_table(header, rows)
    print(f"Load average: {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
