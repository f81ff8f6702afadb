import asyncio
import os
import sys
from asyncio.subprocess import PIPE
from textwrap import dedent

from noworse.harness.tasks.app.sandbox.box import Sandbox
from testkit.sandboxes import require_program


def python(code):
    return [sys.executable, "-c", dedent(code)]


def node(code):
    require_program("node")
    return ["node", "-e", dedent(code)]


async def start(box, argv):
    return await asyncio.create_subprocess_exec(
        *box.command(argv), env=box.env(os.environ), stdout=PIPE
    )


def run(argv, allow=(), ports_out=(), hooks=True):
    """What the command printed, and the hosts that it was refused."""

    async def boxed():
        async with Sandbox(allow, ports_out, None, hooks) as box:
            printed, _ = await (await start(box, argv)).communicate()
            return printed.decode().strip(), [str(host) for host in box.blocked()]

    return asyncio.run(boxed())
