"""Which modules a new process loads, since they decide how long it takes to start."""

import ast
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import alkstore

WORKER = {"alkstore_app.worker.worker", "alkstore_app.supervisor", "multiprocessing"}
SIMULATOR = {"alkstore_app.simulation", "alkstore_domain.model", "rpds"}
NOT_FOR_A_COMMAND = WORKER | SIMULATOR | {"cronsim", "psycopg", "alkstore.dashboard"}
NOT_FOR_AN_ENQUEUE = NOT_FOR_A_COMMAND | {"asyncio", "ssl", "importlib.metadata", "rich", "typer"}

TASK = """
@alkstore.App("app.db").task(name="greet")
def greet(user: int): ...

greet.enqueue(1)
"""
STATS = """
import contextlib
from alkstore.cli._commands import run

alkstore.open("app.db").close()
with contextlib.suppress(SystemExit):
    run(["stats", "--url", "app.db"])
"""
THREADS = """
import threading
from concurrent.futures import ThreadPoolExecutor

sys.setswitchinterval(1e-5)
gate = threading.Barrier(len(alkstore.__all__))

def use(name):
    gate.wait()
    return getattr(alkstore, name).__name__

with ThreadPoolExecutor(gate.parties) as pool:
    print(*pool.map(use, alkstore.__all__))
"""


@pytest.fixture
def printed(tmp_path):
    """The words of the last line that a new process prints."""

    def run(program, stdin=None):
        command = [sys.executable, "-c", f"import sys, alkstore\n{program}"]
        return subprocess.check_output(command, cwd=tmp_path, input=stdin).decode().splitlines()[-1].split()

    return run


def test_the_import_loads_no_engine_and_no_service(printed):
    unwanted = {"alkstore_app", "alkstore_adapters", "alkstore_domain.jobs", "attrs", "cattrs", "asyncio", "sqlite3"}
    assert set(printed("print(*sys.modules)")) & unwanted == set()


def test_datetimes_are_stored_after_a_first_use_under_a_fake_clock(printed):
    program = """
import datetime
from unittest import mock

with mock.patch("datetime.datetime", type("FakeDatetime", (datetime.datetime,), {})):  # as freezegun does
    queue = alkstore.open("app.db").queue("q", type=datetime.datetime.__base__)
queue.enqueue(datetime.datetime(2030, 1, 2, 3, 4))
print(queue.claim().payload)
"""
    assert printed(program) == ["2030-01-02", "03:04:00"]


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("alkstore.open('app.db').queue('q').enqueue({'user': 1})", NOT_FOR_AN_ENQUEUE | {"alkstore_app.app"}),
        (TASK, NOT_FOR_AN_ENQUEUE),
        (STATS, NOT_FOR_A_COMMAND),
    ],
    ids=["queue", "task", "command"],
)
def test_a_program_loads_no_part_that_it_does_not_use(printed, program, unwanted):
    loaded = set(printed(f"{program}\nprint(*sys.modules)"))
    assert "alkstore_adapters.sqlite.engine" in loaded
    assert loaded & unwanted == set()


def test_type_checkers_see_the_names_that_are_imported_at_run_time():
    block = next(node for node in ast.parse(Path(alkstore.__file__).read_text()).body if isinstance(node, ast.If))
    assert {node.module: [alias.name for alias in node.names] for node in block.body} == alkstore._LAZY
    assert {name for names in alkstore._LAZY.values() for name in names} <= set(alkstore.__all__)


def test_dir_lists_the_names_before_their_first_use(printed):
    assert set(printed("print(*dir(alkstore))")) >= set(alkstore.__all__)


def test_a_star_import_gives_every_name(printed):
    assert set(printed("from alkstore import *\nprint(*globals())")) >= set(alkstore.__all__)


def test_threads_can_make_the_first_uses_at_once(printed):
    assert printed(THREADS) == alkstore.__all__


def test_errors_have_their_public_names_however_they_were_imported(printed):
    program = """
from alkstore_domain import errors
from alkstore_domain.worker import outcomes

found = [getattr(module, name, None) for module in (errors, outcomes) for name in alkstore.__all__]
print(*{f"{kind.__module__}.{kind.__name__}" for kind in found if kind and issubclass(kind, Exception)})
"""
    public = [getattr(alkstore, name) for name in alkstore.__all__]
    errors = [kind for kind in public if isinstance(kind, type) and issubclass(kind, Exception)]
    assert set(printed(program)) == {f"alkstore.{kind.__name__}" for kind in errors}


def test_a_pickle_opens_before_its_class_has_been_used(printed):
    program = "import pickle\nprint(*(type(each).__name__ for each in pickle.load(sys.stdin.buffer)))"
    pickled = pickle.dumps([alkstore.Snooze(1), alkstore.Busy("busy"), alkstore.JobState.DONE])
    assert printed(program, pickled) == ["Snooze", "Busy", "JobState"]
