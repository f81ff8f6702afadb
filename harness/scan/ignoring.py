"""Git's ignore rules, judged for one file or folder at a time."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import re2
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern


class Rules:
    """The patterns of one .gitignore file. A folder's path ends with a slash."""

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self.folder = folder
        self.ignores: list[bool] = []
        options = re2.Options()
        options.log_errors = False
        self.patterns = re2.Set.SearchSet(options)
        for line in lines:
            # Git passes over a malformed pattern.
            with suppress(ValueError, re2.error):
                self._add(line)
        self.patterns.Compile()

    def _add(self, line: str) -> None:
        # pathspec lets a pattern match all that lies below a match, so that `!docs` would bring
        # back `docs/a.log`. Git does not: hence the anchor, and `a/**` spelled as `a/**/*`.
        regex, ignores = GitIgnoreSpecPattern.pattern_to_regex(
            re.sub(r"/\*\*(?=/? *$)", "/**/*", line)
        )
        if ignores is not None:
            self.patterns.Add(f"{regex!s}$")
            self.ignores.append(ignores)

    def verdict(self, path: str) -> bool | None:
        """That of the last pattern to match, or None when none does."""
        matches = self.patterns.Match(path[len(self.folder) :].encode(errors="replace"))
        return self.ignores[max(matches)] if matches else None


def ignored(path: str, rules: Sequence[Rules]) -> bool:
    """`rules` run from the outermost folder to the innermost, which has the last word."""
    for each in reversed(rules):
        if (verdict := each.verdict(path)) is not None:
            return verdict
    return False
