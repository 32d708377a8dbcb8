"""`alkstore.django.Backend`, in the project `backend_site`. The cases that run inside it are in its `chores` app."""

import json
import os
import re
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import django
import pytest
from psycopg.conninfo import conninfo_to_dict

import alkstore
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SITE = Path(__file__).with_name("backend_site")
OURS = "alkstore.django.Backend"
IMMEDIATE = "django.tasks.backends.immediate.ImmediateBackend"
HAS_TASKS = django.VERSION >= (6, 0)

needs_django_6 = pytest.mark.skipif(
    not HAS_TASKS and not os.environ.get("ALKSTORE_TEST_DJANGO6"), reason="make test-django6 runs this"
)


class Site:
    def __init__(self, database, folder):
        self.settings = {"DATABASES": {"default": database}}
        self.finished_log = folder / "finished.log"
        self.worker_log = folder / "worker.log"

    def configure(self, backend=OURS, **options):
        default = {"BACKEND": backend, "QUEUES": ["default", "mail", "reports"], "OPTIONS": options}
        self.settings["TASKS"] = {"default": default, "immediate": {"BACKEND": IMMEDIATE}}

    def manage(self, *arguments, **variables):
        ended = subprocess.run(**self._command(arguments, variables), capture_output=True, text=True, timeout=100)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended

    def evaluate(self, expression, before=""):
        """The expression's value, in a process of its own, where `get` reads a result."""
        code = (
            "import json\nfrom django.db import transaction\nfrom django.tasks import default_task_backend\n"
            "from chores import elsewhere, tasks\nget = default_task_backend.get_result\n"
            f"{before}\nprint(json.dumps({expression}))"
        )
        return json.loads(self.manage("shell", "--no-imports", "-c", code).stdout)

    def drain(self):
        return self.manage("alkstore", "worker", "--burst", FINISHED_LOG=str(self.finished_log)).stderr

    @contextmanager
    def worker(self):
        command = self._command(("alkstore", "worker"), {"FINISHED_LOG": str(self.finished_log)})
        with self.worker_log.open("a") as log, subprocess.Popen(**command, stderr=log, process_group=0) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def finished(self):
        return sorted(self.finished_log.read_text().splitlines()) if self.finished_log.exists() else []

    def _command(self, arguments, variables):
        variables |= {"DJANGO_SETTINGS_MODULE": "settings", "SITE_SETTINGS": json.dumps(self.settings)}
        return {"args": [sys.executable, "-m", "django", *arguments], "cwd": SITE, "env": os.environ | variables}


@pytest.fixture
def site(request, engine, tmp_path):
    with ExitStack() as cleanup:
        if engine == "sqlite":
            database = {"NAME": str(tmp_path / "site.db"), "OPTIONS": {"transaction_mode": "IMMEDIATE"}}
        else:
            admin, name = request.getfixturevalue("postgres_admin"), f"site_{uuid.uuid4().hex[:12]}"
            admin.execute(f"CREATE DATABASE {name}")
            cleanup.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
            options = conninfo_to_dict(request.getfixturevalue("postgres_server"))
            options.pop("dbname", None)
            database = {"NAME": name, "OPTIONS": options}
        database["ENGINE"] = f"django.db.backends.{'sqlite3' if engine == 'sqlite' else 'postgresql'}"
        yield Site(database, tmp_path)


def run_cases(site, module):
    report = site.manage("test", "--noinput", f"chores.{module}").stderr
    written = (SITE / "chores" / f"{module}.py").read_text().count("def test_")
    assert re.search(rf"Ran {written} tests.*\n\nOK\n", report), report


@needs_django_6
@pytest.mark.parametrize("backend", [IMMEDIATE, OURS], ids=["immediate", "ours"])
def test_the_cases_of_any_backend(site, backend):
    site.configure(backend, max_attempts=1)  # Django's own never retries
    run_cases(site, "shared_cases")


@needs_django_6
def test_the_cases_of_our_backend(site):
    site.configure(max_attempts=1)
    run_cases(site, "own_cases")


@needs_django_6
def test_a_worker_runs_what_was_committed_on_each_queue_wherever_it_is_declared(site):
    site.configure()
    site.manage("migrate")
    rolled_back = (
        "with transaction.atomic():\n"
        "    assert get(tasks.charge.enqueue('lost').id).status == 'READY'\n"
        "    transaction.set_rollback(True)"
    )
    calls = (
        "elsewhere.double.using(queue_name='reports').enqueue(21),"
        " elsewhere.borrowed.using(backend='default').enqueue(),"
        " tasks.send_mail.enqueue(), tasks.add_group.enqueue('cooks'), tasks.ack_itself.enqueue()"
    )
    ids = site.evaluate(f"[result.id for result in ({calls})]", before=rolled_back)
    site.drain()
    assert site.evaluate(f"[get(id).return_value for id in {ids}]") == [42, "borrowed", "sent", "cooks", "acked"]
    assert site.finished() == sorted(f"{id} SUCCESSFUL SUCCESSFUL" for id in ids)
    figures = "{name: each.done for name, each in app.store.task_stats().items()}"
    assert site.evaluate(figures, before="from alkstore.django import app") == {
        **dict.fromkeys(("chores.elsewhere.double", "chores.elsewhere.borrowed"), 1),
        **dict.fromkeys(("chores.tasks.send_mail", "chores.tasks.add_group", "chores.tasks.ack_itself"), 1),
    }


@needs_django_6
@pytest.mark.parametrize("engine", ["sqlite"])
def test_a_worker_logs_one_line_for_a_task_unless_djangos_are_asked_for(site):
    site.configure()
    site.manage("migrate")
    site.evaluate("tasks.echo.enqueue().id")
    assert site.drain().count("chores.tasks.echo") == 1
    site.settings["LOGGING"] = {
        "version": 1,
        "disable_existing_loggers": False,
        "loggers": {"django.tasks": {"level": "INFO"}},
    }
    site.evaluate("tasks.echo.enqueue().id")
    assert site.drain().count("chores.tasks.echo") == 3


@needs_django_6
def test_a_worker_retries_and_runs_tasks_in_parallel(site):
    site.configure(retry_delays=[0])
    site.manage("migrate")
    calls = "tasks.flaky.enqueue(2), tasks.flaky.enqueue(3), *(tasks.meet.enqueue() for _ in range(4))"
    recovers, fails, *meetings = site.evaluate(f"[result.id for result in ({calls})]")
    site.drain()
    assert site.evaluate(
        f"[get({recovers!r}).return_value, [error.traceback[-9:] for error in get({fails!r}).errors],"
        f" sorted([get(id).return_value, get(id).attempts] for id in {meetings})]"
    ) == [[3, 2], ["attempt 1", "attempt 2", "attempt 3"], [[0, 1], [1, 1], [2, 1], [3, 1]]]
    successes = [f"{id} SUCCESSFUL SUCCESSFUL" for id in (recovers, *meetings)]
    assert site.finished() == sorted([f"{fails} FAILED FAILED", *successes])


@needs_django_6
def test_a_task_outlives_a_worker_that_is_killed(site, tmp_path):
    site.configure(visibility_timeout_s=2)
    site.manage("migrate")
    marker = tmp_path / "began"
    id = site.evaluate(f"tasks.hang_once.enqueue({str(marker)!r}).id")
    with site.worker():
        wait_until(marker.exists)
        assert site.evaluate(f"get({id!r}).status") == "RUNNING"
    assert site.finished() == []
    with site.worker():
        assert wait_until(site.finished) == [f"{id} SUCCESSFUL SUCCESSFUL"]
    value, errors, workers = site.evaluate(
        "[result.return_value, [error.exception_class.__name__ for error in result.errors], result.worker_ids]",
        before=f"result = get({id!r})",
    )
    assert (value, errors, len(set(workers))) == (2, [alkstore.ClaimLost.__name__], 2)
    assert f":{marker.read_text()}:" in workers[0]


@pytest.mark.skipif(HAS_TASKS, reason="this Django has django.tasks")
@pytest.mark.parametrize("engine", ["sqlite"])
def test_django_5_is_told_what_the_backend_needs_and_the_rest_works(site):
    site.configure()
    site.settings["INSTALLED_APPS"] = ["alkstore.django"]
    site.manage("migrate")
    site.drain()
    site.manage("shell", "-c", "from alkstore.django import *")
    with pytest.raises(AssertionError, match=r"ImproperlyConfigured: alkstore.django.Backend needs .* Django 6\.0"):
        site.manage("shell", "-c", "from alkstore.django import Backend")
