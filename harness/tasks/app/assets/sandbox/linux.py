"""What Linux offers to confine an app. It runs as a script, since a namespace needs a process with
one thread.

`keep` makes a network that has only loopback, and hands its sockets to noworse. When noworse ends
in any way, it kills the app's processes. `enter` runs a command as one of those.
"""

from __future__ import annotations

import ctypes
import os
import resource
import sys

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable, Iterable
    from typing import Any

USER, NET, MOUNT = 0x10000000, 0x40000000, 0x00020000
MARK = 10
"""RLIMIT_LOCKS. The kernel ignores it, and every descendant inherits it, even a daemon."""

_SLAVE_TREE, _BIND = 0x84000, 0x1000
_IP_PKTINFO, _IP_FREEBIND, _ATTACH_FILTER, _SET_FLAGS = 8, 15, 26, 0x8914
_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: Any) -> None:
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:  # noqa: PTH123 (pathlib is slow to import)
        file.write(text)


def _unshare() -> list[str]:
    """Gives the kinds that it made. Under a user namespace, root would lose others' files."""
    user, group = os.geteuid(), os.getegid()
    if _libc.unshare(NET | MOUNT) == 0:
        return ["net", "mnt"]
    _call("unshare", USER | NET | MOUNT)
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", f"{user} {user} 1")
    _write("/proc/self/gid_map", f"{group} {group} 1")
    return ["user", "net", "mnt"]


def _own_resolver() -> None:
    """Every lookup must come to noworse, and none go to a service behind a Unix socket."""
    import socket
    import tempfile
    from pathlib import Path

    # First, or the machine itself would see the mounts below.
    _call("mount", None, b"/", None, ctypes.c_ulong(_SLAVE_TREE), None)
    switch = Path("/etc/nsswitch.conf")
    lines = switch.read_text(errors="replace").splitlines() if switch.exists() else []
    others = [line for line in lines if not line.lstrip().startswith("hosts")]
    for path, text in {
        "/etc/hosts": f"127.0.0.1 localhost\n::1 localhost\n127.0.0.1 {socket.gethostname()}\n",
        "/etc/resolv.conf": "nameserver 127.0.0.1\nsearch .\n",
        "/etc/nsswitch.conf": "\n".join([*others, "hosts: files dns\n"]),
        "/var/run/nscd/socket": "",
    }.items():
        if Path(path).exists():
            with tempfile.NamedTemporaryFile("w") as file:
                print(text, end="", file=file, flush=True)
                os.fchmod(file.fileno(), 0o644)
                _call("mount", os.fsencode(file.name), path.encode(), None, _BIND, None)


def _loopback_for_all() -> None:
    """With every address on loopback, a connection to any is refused where that can be seen."""
    import fcntl
    import socket
    import struct

    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        fcntl.ioctl(kernel, _SET_FLAGS, struct.pack("16sH22x", b"lo", 1))
        for family in (socket.AF_INET, socket.AF_INET6):
            # As `ip route add local default dev lo`: a header, the route and its device.
            route = struct.pack("8BI", family, 0, 0, 0, 255, 3, 254, 2, 0)
            kernel.send(
                struct.pack("IHHII", 36, 24, 0x405, 0, 0) + route + struct.pack("HHI", 8, 4, 1)
            )
            (error,) = struct.unpack_from("i", kernel.recv(4096), 16)
            if error and family == socket.AF_INET:
                raise OSError(-error, f"route: {os.strerror(-error)}")


def _confine() -> list[str]:
    kinds = _unshare()
    _loopback_for_all()
    _own_resolver()
    return kinds


def _handshakes(family: int) -> socket.socket:
    """A raw socket that gets only the answers to new connections: SYN+ACK, or the RST to a SYN."""
    import socket
    import struct

    program = [
        # Where TCP's header starts. A raw IPv6 socket is given no other.
        (0xB1, 0, 0, 0) if family == socket.AF_INET else (0x01, 0, 0, 0),
        (0x50, 0, 0, 13),  # its flags
        (0x54, 0, 0, 0x16),  # of which SYN, RST and ACK
        (0x15, 3, 0, 0x12),  # SYN+ACK is kept
        (0x15, 0, 3, 0x14),  # and RST+ACK
        (0x40, 0, 0, 4),  # whose sequence number
        (0x15, 0, 1, 0),  # is zero
        (0x06, 0, 0, 128),
        (0x06, 0, 0, 0),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    raw = socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP)
    attached = struct.pack("HP", len(program), ctypes.addressof(code))
    raw.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, attached)
    return raw


def _made(kind: str, host: str, port: str | int) -> socket.socket:
    import socket

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if kind == "handshakes":
        return _handshakes(family)
    made = socket.socket(family, socket.SOCK_DGRAM if kind == "lookups" else socket.SOCK_STREAM)
    if kind == "lookups":
        made.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    if kind != "client":
        made.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
        made.bind((host, int(port)))
    return made


def _serve(control: socket.socket, confine: bool) -> None:
    """A request is `kind host port`. Its answer comes with the socket, or else is the error."""
    import socket

    try:
        kinds = _confine() if confine else []
        control.send(f"ready {','.join(kinds)}".encode())
    except OSError as error:
        control.send(f"failed {error.strerror}".encode())
    while request := control.recv(1024):
        try:
            made = _made(*request.decode().split())
        except OSError as error:
            control.send(f"failed {error.strerror}".encode())
            continue
        with made:
            socket.send_fds(control, [b"ready"], [made.fileno()])


def _kill_marked(mark: int) -> None:
    import contextlib
    import signal

    killed: set[int] = set()
    before = -1
    # One may start another while the list is read.
    while len(killed) > before:
        before = len(killed)
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):  # noqa: PTH208
            with contextlib.suppress(OSError):
                if resource.prlimit(pid, MARK)[0] == mark:
                    os.kill(pid, signal.SIGKILL)
                    killed.add(pid)


def keep(mark: str, confine: str) -> None:
    import signal
    import socket

    # A signal to all of a job's processes must not take away the one that cleans up.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    try:
        _serve(socket.socket(fileno=0), confine == "confine")
    finally:
        _kill_marked(int(mark))


def probe() -> None:
    try:
        _confine()
        _made("handshakes", "127.0.0.1", 0)
    except OSError as error:
        sys.exit(error.strerror)


def _join(keeper: str, kinds: Iterable[str]) -> None:
    folder = os.getcwd()  # noqa: PTH109
    for namespace in [os.open(f"/proc/{keeper}/ns/{kind}", os.O_RDONLY) for kind in kinds]:
        _call("setns", namespace, 0)
    os.chdir(folder)


def enter(mark: str, parent: str, keeper: str, kinds: str, *command: str) -> None:
    import _signal  # type: ignore[import-not-found]

    _, most = resource.getrlimit(MARK)
    if most == resource.RLIM_INFINITY:
        resource.setrlimit(MARK, (int(mark), most))
    if os.getppid() != int(parent):
        sys.exit("noworse has ended.")
    # Python ignores these, and the command would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        _join(keeper, filter(None, kinds.split(",")))
        os.execvp(command[0], command)
    except OSError as error:
        print(f"`{command[0]}` cannot be started: {error.strerror}.", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    modes: dict[str, Callable[..., None]] = {"keep": keep, "enter": enter, "probe": probe}
    modes[sys.argv[1]](*sys.argv[2:])
