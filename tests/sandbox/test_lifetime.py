import fcntl
import os
import subprocess
import sys

import pytest

from testkit.sandboxes import WITHOUT_NAMESPACES, require_namespaces, require_program
from tests.sandbox.helpers import python

DAEMON = """
import fcntl, os, signal, sys, time
if os.fork():
    sys.exit()
os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
fcntl.flock(lock := open(sys.argv[1], "w"), fcntl.LOCK_EX)
print("running", flush=True)
time.sleep(1000)
"""
OWNER = """
import asyncio, sys
from noworse.harness.tasks.app.sandbox.box import Sandbox

async def main(allow, *argv):
    async with Sandbox(allow, (), None, True) as box:
        await (await asyncio.create_subprocess_exec(*box.command(argv), env={})).wait()
        await asyncio.to_thread(sys.stdin.read)

asyncio.run(main(*sys.argv[1:]))
"""
WITHOUT_PRIVILEGE = ("setpriv", "--bounding-set=-sys_admin,-net_admin,-net_raw")


@pytest.mark.parametrize("killed", [True, False])
@pytest.mark.parametrize(
    ("prefix", "allow"),
    [((), ""), ((), "all"), (WITHOUT_NAMESPACES, "")],
    ids=["namespace", "no block", "runtime"],
)
def test_not_even_a_daemon_of_the_app_outlives_noworse(prefix, allow, killed, tmp_path):
    require_namespaces()
    lock = tmp_path / "lock"
    command = [*prefix, *python(OWNER), allow, *python(DAEMON), lock]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as owner:
        assert owner.stdout.readline() == b"running\n"
        if killed:
            owner.kill()
    with lock.open() as file:
        # It waits for as long as the daemon lives.
        fcntl.flock(file, fcntl.LOCK_EX)


def test_a_user_without_privileges_gets_a_namespace_too(service):
    require_namespaces()
    require_program("curl")
    code = f"""
        from tests.sandbox.helpers import run
        for allow in ([], [{service.host!r}]):
            print(run(["curl", "-s", {service.host!r}, "x.test"], allow, hooks=False))"""
    prefix = () if os.geteuid() else WITHOUT_PRIVILEGE
    assert subprocess.check_output([*prefix, *python(code)], text=True).splitlines() == [
        str(("", [service.host, "x.test:80"])),
        str(("hello", ["x.test:80"])),
    ]


pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can find a daemon.")
