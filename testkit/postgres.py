"""A private PostgreSQL server from Debian's binaries, reached only through a socket of its own."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg


def binaries():
    return max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


class Postgres:
    def __enter__(self):
        # Not under pytest's folder, which the `postgres` user may not enter.
        self._folder = Path(tempfile.mkdtemp(prefix="noworse-pg-"))
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._numbers = count()
        self._run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        settings = f"-c listen_addresses='' -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "-o", settings, "-l", self._folder / "log")

    def stop(self):
        """Without a checkpoint, as in a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        name = f"db{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://test@/{database}?host={self._folder}"

    def _run(self, program, *arguments):
        command = [binaries() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)
