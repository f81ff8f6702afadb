"""What an app's code imports or reads from outside the spec's folder, or through a link."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from noworse.files.walk import Source, file_source, repository, sources

_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import|import[ \t]+([\w., ]+))")
_QUOTED = re.compile(r"""["'`]([\w./@-]{1,200})["'`]""")
_JOINT = re.compile(r"""["']\s*/\s*["']""")
"""As in `folder / "prompts" / "system.txt"`."""
_GOES_UP = re.compile(r"""\.parent|dirname|["']\.\.["']""")
_MAPPED = re.compile(r"""['"]([\w.]+)['"]: ['"]([^'"]+)['"]""")
_ENDINGS = ("", ".py", ".js", ".mjs", ".cjs", ".ts", ".tsx")
_LEVELS_UP = 3
"""Where no repository marks the top of the code base."""


class OutsideSources:
    """Files are named by their path from the place that the code names, which no machine changes.

    Installed libraries are left out, but not the packages that are installed as editable.
    """

    def __init__(self, root: Path, python_path: str, prefix: Path, exclude: Iterable[str]) -> None:
        self._root, self._exclude = root.resolve(), list(exclude)
        top = repository(self._root)
        # These hold much that is no part of any one code base, such as /lib.
        shared = (Path.home(), Path(tempfile.gettempdir()).resolve())
        above = [p for p in self._root.parents if not any(s.is_relative_to(p) for s in shared)]
        in_git = (top / ".git").exists()
        self._above = [p for p in above if p.is_relative_to(top)] if in_git else above[:_LEVELS_UP]
        sites = [*prefix.glob("lib/*/site-packages"), *prefix.glob("Lib/site-packages")]
        listed = (root / each for each in python_path.split(os.pathsep) if each)
        self._paths = [self._root, self._root / "src", *listed, *_path_files(sites)]
        self._mapped = dict(_mapped_packages(sites))
        self._seen: set[Path] = set()

    def named_by(self, code: Mapping[Path, str]) -> Iterator[tuple[str, Path, str]]:
        """The name, path and text of each file that no earlier call has given."""
        for file, text in code.items():
            if "sys.path" in text:
                self._paths += self._added_paths(file, text)
        for file, text in code.items():
            for place in (*self._imported(text), *self._named(file, text)):
                yield from self._read(place)

    def _added_paths(self, file: Path, text: str) -> list[Path]:
        """Which folder it adds cannot be told without running it, so all that it may mean."""
        words = ("", *_QUOTED.findall(_JOINT.sub("/", text)))
        bases = (file.parent, *self._above)
        folders = (base / word for base in bases for word in words if not word.startswith("/"))
        return [each for each in folders if each not in self._paths and os.path.isdir(each)]  # noqa: PTH112

    def _imported(self, text: str) -> Iterator[Path]:
        lists = (one or several for one, several in _IMPORT.findall(text))
        names = {name for each in lists for name in re.findall(r"(?:^|,) *(\w+)", each)}
        for name in sorted(names - sys.stdlib_module_names):
            yield from self._mapped.get(name, ())
            for folder in self._paths:
                yield from (folder / name, folder / f"{name}.py")

    def _named(self, file: Path, text: str) -> Iterator[Path]:
        for line in text.splitlines():
            bases = (file.parent, self._root, *(self._above if _GOES_UP.search(line) else ()))
            for word in _QUOTED.findall(_JOINT.sub("/", line)):
                if word.startswith("/") or not word.strip("./"):
                    continue
                endings = _ENDINGS if word.startswith(".") else ("",)
                places = (base / f"{word}{end}" for base in bases for end in endings)
                yield from islice(filter(os.path.exists, places), 1)
                if "require(" in line or "import" in line or "from" in line:
                    # A workspace's own package is a link there.
                    tops = (self._root, *self._above)
                    yield from (top / "node_modules" / word for top in tops)

    def _read(self, place: Path) -> Iterator[tuple[str, Path, str]]:
        if not os.path.exists(place) or (path := place.resolve()) in self._seen:  # noqa: PTH110
            return
        self._seen.add(path)
        own = path.is_relative_to(self._root) or self._root.is_relative_to(path)
        if own or {"node_modules", "site-packages"} & set(path.parts) or path.name[:1] == ".":
            return
        if path.is_dir():
            found = (each for each in sources(path, self._exclude, records=True))
            for each in (each for each in found if isinstance(each, Source)):
                yield f"{path.name}/{each.file}", path / each.file, each.text
        elif path.is_file() and (source := file_source(path)):
            yield path.name, path, source.text


def _path_files(sites: Iterable[Path]) -> Iterator[Path]:
    for file in (file for site in sites for file in sorted(site.glob("*.pth"))):
        for line in file.read_text(errors="replace").splitlines():
            if line.strip() and not line.startswith(("#", "import")):
                yield file.parent / line.strip()


def _mapped_packages(sites: Iterable[Path]) -> Iterator[tuple[str, list[Path]]]:
    """setuptools' other way to install a package as editable."""
    for file in (file for site in sites for file in site.glob("__editable__*finder.py")):
        for line in file.read_text(errors="replace").splitlines():
            for name, path in _MAPPED.findall(line) if line.startswith("MAPPING") else ():
                yield name, [Path(path), Path(f"{path}.py")]
