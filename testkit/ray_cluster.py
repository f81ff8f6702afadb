"""A real Ray cluster of several nodes on this machine, which speaks to loopback alone."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

# Without it, Ray finds its address by routing towards a public DNS server, and listens there.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


class Nodes:
    """Node 0 is the head, which has no CPU for workers. Each other node has one."""

    def __init__(self, keeper, home, env):
        self._keeper, self.home, self.env = keeper, home, env
        self.address = keeper.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:"), (home / "log").read_text()

    def order(self, text):
        print(text, file=self._keeper.stdin, flush=True)
        assert self._keeper.stdout.readline(), (self.home / "log").read_text()

    def workers(self):
        """The process ids of noworse's actors."""
        return _pids(self.home, "ray::Worker")


def _pids(home, command=""):
    """The cluster's own processes, known by the working directory that they inherit."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            ours = (process / "cwd").readlink() == home
            if ours and command.encode() in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


@contextmanager
def ray_nodes(workers, **variables):
    """Give `.env` to whatever joins it."""
    # Not under pytest's folder: the paths of Ray's sockets have to be short.
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        home = Path(folder).resolve()
        env = LOOPBACK_ONLY | {"HOME": folder, "RAY_TMPDIR": folder, "RAY_AUTH_MODE": "token"}
        with (home / "log").open("w") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-P", __file__, str(workers)],
                cwd=home,
                env=os.environ | env | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        try:
            with keeper:
                yield Nodes(keeper, home, env)
        finally:
            # A killed node's agents outlive it by a minute or more.
            for pid in _pids(home):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            assert eventually(lambda: not _pids(home)), "a Ray process was left behind"


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def _keep(workers):
    """In a process of its own, since Ray may end one whose head node has died."""
    from ray.cluster_utils import Cluster

    # With dashboard and reporting both off, this process would still start, look up names and ask
    # cloud metadata servers where it is. Ray has no switch for that.
    patch("ray._private.node.Node.start_api_server").start()
    cluster = Cluster()

    def add(cpus):
        return cluster.add_node(
            num_cpus=cpus, node_ip_address="127.0.0.1", include_dashboard=False, no_monitor=True
        )

    try:
        nodes = [add(0), *(add(1) for _ in range(workers))]
        print(cluster.address, flush=True)
        for line in sys.stdin:
            match line.split():
                case ["kill", number]:
                    cluster.remove_node(nodes[int(number)], allow_graceful=False)
                case ["idle"]:
                    free = cluster.global_state.available_resources
                    assert eventually(lambda free=free: free().get("CPU") == workers)
            print("done", flush=True)
    finally:
        for node in reversed(cluster.list_all_nodes()):
            cluster.remove_node(node, allow_graceful=False)


if __name__ == "__main__":
    _keep(int(sys.argv[1]))
