"""What the user's own Python rests on: the project's modules that it imports, and files it reads.

Imports are found in the source, so those in a branch that never ran count too. Reads are seen by
an audit hook, and counted for each of the project's modules that is on the stack at the time.
"""

import ast
import os
import site
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import blake2b
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

from noworse import core
from noworse.core.digest import digest

_EVENTS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect", "subprocess.Popen"})
_MISSING = ""


class _Seen:
    """For the whole process, since a module is imported and fills its caches only once."""

    def __init__(self) -> None:
        self.watching = 0
        self.reads: dict[Path, set[Path]] = defaultdict(set)
        """By the module that caused them."""
        self.hashes: dict[Path, str] = {}
        """As each file was when it was first read."""
        self.written: set[Path] = set()
        self.modules: set[Path] = set()
        """Those that were imported while the hook was on."""


_seen = _Seen()


@contextmanager
def watching() -> Iterator[None]:
    """Put it around all that imports or runs the user's rules."""
    _install_hook()
    _forget_if_edited()
    _seen.watching += 1
    try:
        yield
    finally:
        _seen.watching -= 1


def code_inputs(refs: Iterable[str], root: Path) -> dict[str, str]:
    """The hash of each file behind these `module:function`s, by its path from `root`."""
    root = root.resolve()
    pending = [file for ref in refs for file in module_files(ref.partition(":")[0], root)]
    found: dict[Path, str] = {}
    while pending:
        if (path := pending.pop()) not in found:
            found[path] = _seen.hashes.get(path) or file_hash(path)
            if path.suffix == ".py" and _is_own(str(path)):
                pending += (each for each in _used_by(path, root) if each not in _seen.written)
    return dict(sorted((_name(path, root), hashed) for path, hashed in found.items()))


def file_hash(path: Path) -> str:
    """Of a folder, the names in it. Line ends do not count, since git may change them."""
    with suppress(OSError):
        if path.is_dir():
            names = (each.name for each in path.iterdir())
            return digest(sorted(name for name in names if not name.startswith((".", "__pycache"))))
        if path.is_file():
            hashed = blake2b(digest_size=12)
            with path.open(encoding="latin-1") as file:
                while piece := file.read(1 << 20):
                    hashed.update(piece.encode())
            return hashed.hexdigest()
    return _MISSING


def module_files(name: str, root: Path) -> list[Path]:
    """Those of the module and of the packages around it, found without importing any."""
    files, folders = list[Path](), [str(root), *sys.path]
    for part in name.split("."):
        if not (part and (spec := PathFinder.find_spec(part, folders))):
            break
        files += [Path(spec.origin).resolve()] if spec.origin else []
        inner = (Path(folder, part) for folder in folders)
        nested = spec.submodule_search_locations is not None
        folders = [str(each) for each in inner if nested and each.is_dir()]
    return files


def _used_by(module: Path, root: Path) -> Iterator[Path]:
    yield from _seen.reads.get(module, ())
    try:
        nodes = list(ast.walk(ast.parse(module.read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return
    for node in nodes:
        yield from (file for file in _imported(node, module, root) if _is_own(str(file)))
        # What it read when another program imported it was not seen. Its texts may name that.
        if module not in _seen.modules and isinstance(node, ast.Constant):
            yield from _named(node.value, module, root)


def _imported(node: ast.AST, module: Path, root: Path) -> Iterator[Path]:
    match node:
        case ast.Import(names):
            yield from (file for each in names for file in module_files(each.name, root))
        case ast.ImportFrom(package, names, level) if level <= len(module.parents):
            start = module.parents[level - 1] if level else root
            for each in names:
                yield from module_files(f"{package}.{each.name}" if package else each.name, start)
        case ast.Call(
            ast.Name("import_module") | ast.Attribute(attr="import_module"),
            [ast.Constant(str(name)), *_],
        ):
            yield from module_files(name, root)


def _named(text: object, module: Path, root: Path) -> Iterator[Path]:
    for folder in (root, module.parent) if isinstance(text, str) else ():
        with suppress(OSError, ValueError):
            if (path := folder / str(text)).is_file():
                yield path.resolve()


def _name(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _forget_if_edited() -> None:
    """Else a second run in one process would be scored by the code and data of the first."""
    if all(file_hash(p) == hashed for p, hashed in _seen.hashes.items() if p not in _seen.written):
        return
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and _is_own(file) and _real(file) in _seen.modules:
            del sys.modules[name]
    invalidate_caches()
    for each in (_seen.reads, _seen.hashes, _seen.written, _seen.modules):
        each.clear()


@cache
def _install_hook() -> None:
    _library_folders()
    sys.addaudithook(_audit_hook)


def _audit_hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not (event in _EVENTS and _seen.watching):
        return
    named = arguments[:1]
    if event == "subprocess.Popen":
        # What another program reads cannot be seen, but its script is on the command line.
        words = arguments[1] if isinstance(arguments[1], list) else ()
        named = tuple(word for word in words if os.path.isfile(word))  # noqa: PTH113
    writing = event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_CREAT))
    for file in (each for each in named if isinstance(each, str | bytes | os.PathLike)):
        # An error here would be raised in the user's own call.
        with suppress(OSError, ValueError, RuntimeError):
            _record_access(event, os.fsdecode(file), writing, sys._getframe(1))


def _record_access(event: str, file: str, writing: bool, frame: FrameType) -> None:
    importing = frame.f_code.co_filename.startswith("<frozen importlib")
    # Python lists folders to find modules and packages. That is no data of the user's.
    if event in ("os.listdir", "os.scandir") and (importing or file in sys.path):
        return
    if frame.f_code.co_filename == __file__:
        return
    readers, by_a_rule = _readers(frame)
    if not (readers or by_a_rule):
        return
    file = source_from_cache(file) if importing and file.endswith(".pyc") else file
    if not _is_own(file := os.path.abspath(file)):  # noqa: PTH100
        return
    path = Path(file).resolve()
    if writing:
        _seen.written.add(path)
        return
    if importing and by_a_rule and path.suffix == ".py":
        _seen.modules.add(path)
    for reader in readers:
        _seen.reads[reader].add(path)
    if path not in _seen.hashes:
        _seen.hashes[path] = _MISSING
        _seen.hashes[path] = file_hash(path)


def _readers(frame: FrameType | None) -> tuple[list[Path], bool]:
    """The user's modules on the stack, up to where noworse called them, and whether it imported."""
    readers = []
    while frame and not frame.f_globals.get("__name__", "").startswith("noworse."):
        if _is_own(file := frame.f_code.co_filename):
            readers.append(_real(file))
        frame = frame.f_back
    return readers, frame is not None and frame.f_code.co_name == "import_function"


@cache
def _real(file: str) -> Path:
    return Path(file).resolve()


@cache
def _is_own(file: str) -> bool:
    """Not Python's, an installed package's, or the system's view of itself."""
    return not file.startswith("<") and not str(_real(file)).startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths[key] for key in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), "/proc", "/sys", "/dev"]
    return tuple(f"{Path(folder).resolve()}{os.sep}" for folder in folders) + _own_folders()


def _own_folders() -> tuple[str, ...]:
    """In a checkout, parts of noworse stand beside its folder."""
    package = Path(core.__file__).parents[1]
    beside = (package.parent / name for name in ("harness", "optimizer", "testgen"))
    return tuple(f"{folder.resolve()}{os.sep}" for folder in (package, *beside))
