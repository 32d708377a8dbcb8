"""The command, in this process and in its own, on the test's database."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import NamedTuple

import pytest

from alkstore.cli._commands import run


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


class Command:
    def __init__(self, monkeypatch, capsys, folder):
        self._monkeypatch, self._capsys, self._stdin = monkeypatch, capsys, folder / "stdin"

    def __call__(self, *arguments, stdin=b"", typed=None):
        """With `typed`, stdin is a terminal."""
        with ExitStack() as stack, self._monkeypatch.context() as patch:
            if typed is None:
                self._stdin.write_bytes(stdin)
                source = self._stdin
            else:
                keyboard, source = os.openpty()
                stack.callback(os.close, keyboard)
                os.write(keyboard, typed.encode())
            patch.setattr(sys, "stdin", stack.enter_context(open(source, encoding="utf-8")))
            patch.setattr(sys, "argv", ["alkstore", *map(str, arguments)])
            patch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it
            with pytest.raises(SystemExit) as exited:
                run()
        return Outcome(exited.value.code, *self._capsys.readouterr())

    def ok(self, *arguments, **options):
        outcome = self(*arguments, **options)
        assert outcome.code == 0, outcome
        return outcome.out

    def json(self, *arguments, **options):
        return json.loads(self.ok(*arguments, "--json", **options))

    def error(self, code, *arguments, **options):
        """The one line that a failure prints."""
        outcome = self(*arguments, **options)
        assert (outcome.code, outcome.out) == (code, ""), outcome
        (line,) = outcome.err.splitlines()
        assert line.startswith("alkstore: ")
        return line


@pytest.fixture
def api():
    return "sync"


@pytest.fixture
def bare(monkeypatch, capsys, tmp_path):
    """With no database in the environment."""
    for name in ("URL", "SCHEMA", "POOLER", "LISTEN_URL"):
        monkeypatch.setenv(f"ALKSTORE_{name}", "")  # so that what a command sets is undone
        monkeypatch.delenv(f"ALKSTORE_{name}")
    return Command(monkeypatch, capsys, tmp_path)


@pytest.fixture
def cli(bare, database, monkeypatch):
    monkeypatch.setenv("ALKSTORE_URL", database.url)
    monkeypatch.setenv("ALKSTORE_SCHEMA", database.options.get("schema", "alkstore"))
    return bare


@pytest.fixture
def spawn(bare, tmp_path):
    """Starts the command in a process group of its own, and returns it with the file that it prints to."""
    with ExitStack() as stack:

        def spawn(*arguments):
            printed = tmp_path / "printed"
            with printed.open("w") as sink:
                command = [sys.executable, "-m", "alkstore", *map(str, arguments)]
                process = subprocess.Popen(command, cwd=tmp_path, stdout=sink, stderr=sink, start_new_session=True)
            stack.callback(end, process)
            return process, printed

        yield spawn


def end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
