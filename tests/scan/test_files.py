"""Which files are read."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.files.walk import MAX_FILE_BYTES, sources
from tests.scan.tree import Tree

CALL = 'model = "gpt-4o"\n'


def test_nested_ignore_files_hold_without_git(tree):
    tree.write(
        {".gitignore": "build/\n*.gen.py\n!\nbad\\", "a/.gitignore": "!*.gen.py\r\n/x.py\r\n"}
    )
    tree.write(dict.fromkeys(["build/a.py", "b.gen.py", "a/b.gen.py", "a/x.py", "a/b/x.py"], CALL))
    assert tree.column("file") == ["a/b.gen.py", "a/b/x.py"]


def test_a_subfolder_keeps_the_rules_of_its_repository_unless_they_ignore_it(tree):
    tree.write({".gitignore": "old.py\nvendor/", ".git/info/exclude": "mine.py"})
    tree.write(dict.fromkeys(["src/old.py", "src/mine.py", "src/new.py", "vendor/lib.py"], CALL))
    assert tree.column("file", arguments=["src"]) == ["new.py"]
    assert tree.column("file", arguments=["vendor"]) == ["lib.py"]


def test_dependencies_records_and_excluded_paths_are_passed_over(tree):
    names = ["env/pyvenv.cfg", "env/a.py", "node_modules/a.js", "calls.jsonl", "tests/a.py", "a.py"]
    tree.write(dict.fromkeys(names, CALL))
    assert tree.column("file", arguments=["--exclude", "tests/"]) == ["a.py"]


def test_binaries_pipes_and_links_are_not_read_and_a_huge_file_is_named(tree):
    tree.write({"a.bin": b"\0\1" + CALL.encode(), "huge.json": CALL + " " * MAX_FILE_BYTES})
    os.mkfifo(tree.root / "pipe")
    (tree.root / "loop").symlink_to(tree.root)
    result = tree.run("--json")
    assert json.loads(result.stdout)["models"] == []
    assert json.loads(result.stdout)["skipped"] == [{"file": "huge.json", "reason": "over 10 MB"}]
    assert "huge.json was not read" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encoding_and_line_ends_change_nothing(tree, encoding, newline):
    tree.write({"a.yaml": f"café: 1{newline}model: acme-ft-7{newline}".encode(encoding)})
    assert tree.column("model", "line", "column") == [("acme-ft-7", 2, 8)]


def test_a_strange_file_name_cannot_drive_the_terminal(tree):
    tree.write({".gitignore": "x", os.fsdecode(b"\x1b[2J\xff\n.py"): CALL})
    assert "    \\x1b[2J?\\n.py:1\n" in tree.run().stdout


FILES = ["a.py", "b.js", "a/a.py", "a/b.js", "a/b/a.py", "a/b/b.js", "b/a.py", "b/a/b.js"]
PATTERNS = ["a", "b", "a/", "/b", "*.py", "a/b", "a/*", "a/**", "**/b", "*/", "?.js", "a/**/a.py"]
PATTERNS += ["*", "**", "a/**/", "a/*/", "/*", "[ab].py", "b/a/", "# a", "a.py "]
RULES = st.lists(st.tuples(st.sampled_from(["", "!"]), st.sampled_from(PATTERNS)).map("".join))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@settings(derandomize=True, max_examples=60, deadline=None)
@given(RULES, RULES)
def test_the_files_read_are_those_that_git_would_add(outer, inner):
    with tempfile.TemporaryDirectory() as folder:
        ignores = {".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)}
        Tree(Path(folder)).write(dict.fromkeys(FILES, "") | ignores)
        read = {source.file for source in sources(Path(folder))}
        # Inside a hook, git's own variables would point it at the checkout.
        env = {"PATH": os.environ["PATH"]}
        subprocess.run(["git", "init", "-q", "--template="], cwd=folder, env=env, check=True)
        listing = ["git", "ls-files", "--others", "--exclude-standard"]
        assert read == set(subprocess.check_output(listing, cwd=folder, env=env, text=True).split())


def test_settings_and_tracked_files_are_read_although_git_ignores_them(tree):
    tree.write({".gitignore": ".env*\nbuild/\n", "api/.env": "LLM_MODEL=gpt-4o\n"})
    tree.write(dict.fromkeys(["build/tracked.py", "build/other.py", ".env.local"], CALL))
    for arguments in (["init", "-q"], ["add", "-f", "build/tracked.py", ".env.local"]):
        subprocess.run(["git", *arguments], check=True)
    assert tree.column("file") == [".env.local", "api/.env", "build/tracked.py"]
    assert tree.column("file", arguments=["--exclude", "build/", "--exclude", ".env*"]) == []


def test_an_id_in_a_file_with_no_client_may_be_for_the_client_of_another(tree):
    tree.write({"config.py": 'MODEL = "gpt-5.2"', "notes.md": "We left AzureOpenAI."})
    assert tree.column("provider") == ["openai"]
    tree.write({"llm.py": "client = AzureOpenAI()\n"})
    assert tree.column("provider") == ["azure"]
