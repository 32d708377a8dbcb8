"""What alkstore's backend adds to the shared cases. It runs under `app.drain()`, in a plain `TestCase`."""

import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction
from django.tasks import default_task_backend, task
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch
from django.tasks.signals import task_finished
from django.test import override_settings

import alkstore
from alkstore.django import Backend, app
from alkstore.testing import ManualClock
from chores import tasks
from chores.shared_cases import Recording, finish

START = datetime(2040, 1, 2, tzinfo=UTC)


def configured(queues=("default",), **options):
    backend = {"BACKEND": "alkstore.django.Backend", "QUEUES": list(queues), "OPTIONS": options}
    return override_settings(TASKS=settings.TASKS | {"default": backend})


def forge(path, backend="default", /, **kwargs):
    own = {"backend": backend, "args": [], "run_after": None}
    return app.store.queue("default").enqueue({"task": path, "kwargs": kwargs, "django": own})


class OurBackend(Recording):
    def manual_clock(self):
        clock = ManualClock(START)
        self.enterContext(app.override(clock=clock))
        return clock

    def test_it_supports_everything(self):
        assert Backend.supports_defer is Backend.supports_async_task is True
        assert Backend.supports_get_result is Backend.supports_priority is True

    def test_a_task_waits_for_a_worker(self):
        result = tasks.charge.enqueue(1)
        stored = tasks.charge.get_result(result.id)
        assert (stored.status, stored.attempts, stored.started_at, stored.args) == ("READY", 0, None, [1])
        assert tasks.ran == []
        assert (app.drain(), tasks.ran) == (1, [1])

    def test_an_enqueue_rolls_back_with_its_transaction(self):
        with suppress(tasks.Burnt), transaction.atomic():
            result = tasks.charge.enqueue(1)
            raise tasks.Burnt
        with self.assertRaisesMessage(TaskResultDoesNotExist, result.id):
            result.refresh()
        assert app.drain() == 0

    async def test_results_are_read_from_async_code(self):
        result = await tasks.charge.aenqueue(1)
        assert (await tasks.charge.aget_result(result.id)).status == "READY"
        await sync_to_async(app.drain)()
        await result.arefresh()
        assert result.return_value == 1
        with self.assertRaisesMessage(TaskResultDoesNotExist, "999999"):
            await default_task_backend.aget_result("999999")

    def test_only_its_own_results_are_found(self):
        others = [
            app.store.queue("default").enqueue(payload) for payload in (1, {"task": "chores.tasks.echo", "kwargs": {}})
        ]
        for result_id in ("", "abc", "-1", "9" * 30, "²", None, *map(str, others)):
            with self.assertRaisesMessage(TaskResultDoesNotExist, ""):
                default_task_backend.get_result(result_id)
        with self.assertRaisesMessage(TaskResultMismatch, "chores.tasks.echo"):
            tasks.charge.get_result(tasks.echo.enqueue().id)

    def test_a_job_has_its_tasks_name_and_is_found_by_a_positional_argument(self):
        wanted = tasks.charge.enqueue(4711)
        tasks.charge.enqueue(4712)
        tasks.echo.enqueue(order=4711)
        found = app.store.find_jobs(task="chores.tasks.charge", args={"order": 4711})
        assert [(str(job.id), job.task) for job in found] == [(wanted.id, "chores.tasks.charge")]

    def test_a_higher_priority_runs_first(self):
        for priority in (0, -100, 100, 5):
            tasks.charge.using(priority=priority).enqueue(priority)
        app.drain()
        assert tasks.ran == [100, 5, 0, -100]

    def test_run_after_defers(self):
        clock = self.manual_clock()
        later = tasks.charge.using(run_after=START + timedelta(hours=1))
        result = later.enqueue(1)
        assert (result.enqueued_at, later.get_result(result.id).task) == (START, later)
        clock.advance(3599)
        assert app.drain() == 0
        clock.advance(1)
        assert finish(result).started_at == later.run_after

    @override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo")
    def test_a_naive_run_after_is_local_time(self):
        tasks.echo.using(run_after=datetime.fromisoformat("2040-01-02T09:00")).enqueue()
        assert [job.run_at for job in app.store.find_jobs()] == [START]

    @configured(retry_delays=[60])
    def test_a_retry_is_ready_again_and_finishes_once(self):
        clock = self.manual_clock()
        result = finish(tasks.flaky.enqueue(2))
        assert (result.status, result.attempts, result.finished_at) == ("READY", 1, None)
        for _ in range(2):
            clock.advance(60)
            finish(result)
        assert (result.return_value, result.attempts) == ([3, 2], 3)
        assert [error.traceback[-9:] for error in result.errors] == ["attempt 1", "attempt 2"]
        assert (result.started_at, result.last_attempted_at) == (START, START + timedelta(minutes=2))
        assert [name for name, *_ in self.signals] == ["enqueued", "started", "started", "started", "finished"]

    @configured(retry_delays=[0], max_attempts=40)
    def test_attempts_are_counted_past_the_end_of_the_history(self):
        result = tasks.flaky.enqueue(30)
        while not finish(result).is_finished:
            pass
        assert (result.return_value, result.attempts) == ([31, 25], 31)

    def test_a_failed_task_can_be_requeued(self):
        result = finish(tasks.flaky.enqueue(1))
        assert (result.status, app.store.find_jobs(state="dead").requeue()) == ("FAILED", 1)
        result.refresh()
        assert (result.status, result.finished_at) == ("READY", None)
        assert finish(result).return_value == [2, 1]

    @configured(retry_on=["chores.tasks.Burnt"])
    def test_retry_on_takes_dotted_paths(self):
        assert finish(tasks.burn.enqueue("x")).status == "READY"
        assert finish(tasks.charge.enqueue()).status == "FAILED"

    @configured()
    def test_a_task_whose_result_cannot_be_stored_does_not_run_again(self):
        assert finish(tasks.unstorable.enqueue()).status == "FAILED"

    @configured(time_limit_s=0.01, max_attempts=1)
    def test_a_time_limit_is_an_error(self):
        assert [error.exception_class for error in finish(tasks.dawdle.enqueue()).errors] == [alkstore.Timeout]
        assert self.signals[-1] == ("finished", "FAILED", 1, 1)

    @configured(done_retention_s=0)
    def test_a_result_that_is_not_kept_still_reaches_the_signal(self):
        result = tasks.charge.enqueue(1)
        app.drain()
        assert self.last[1].return_value == 1
        with self.assertRaisesMessage(TaskResultDoesNotExist, result.id):
            result.refresh()

    def test_a_dicts_keys_become_strings(self):
        assert finish(tasks.charge.enqueue({1: "🙂"})).return_value == {"1": "🙂"}

    def test_a_task_may_ack_in_its_own_transaction(self):
        assert finish(tasks.ack_itself.enqueue()).return_value == "acked"
        assert self.signals[2:] == [("finished", "SUCCESSFUL", 1, 0)]

    def test_a_task_may_be_a_workflow(self):
        result = finish(tasks.two_steps.enqueue())
        assert (result.status, self.signals[-1][0]) == ("READY", "started")
        app.task(name="chores.unused")(lambda: None).handle(int(result.id)).send("go", "went")
        assert (finish(result).return_value, tasks.ran) == ("went", ["first"])

    def test_a_receiver_of_task_finished_cannot_fail_the_task(self):
        def broken(**_):
            raise tasks.Burnt("in a receiver")

        task_finished.connect(broken)
        self.addCleanup(task_finished.disconnect, broken)
        with self.assertLogs("alkstore.worker", "ERROR") as logs:
            assert finish(tasks.charge.enqueue(1)).return_value == 1
        assert "in a receiver" in logs.output[0]

    @configured(queues=[])
    def test_any_queue_is_drained_when_none_is_listed(self):
        assert finish(tasks.echo.using(queue_name="made up").enqueue()).status == "SUCCESSFUL"

    def test_a_payload_cannot_call_what_is_not_a_task(self):
        marker = str(Path(self.enterContext(tempfile.TemporaryDirectory())) / "touched")
        paths = ["chores.elsewhere.touch", "chores.broken.x", "chores.missing.x", "venv.__main__.x", "nodots", ".x"]
        ids = [forge(path, path=marker) for path in paths]
        ids += [forge("chores.tasks.echo", backend) for backend in ("immediate", "missing")]
        ids += [app.store.queue("default").enqueue({"task": "colorsys.x", "kwargs": {}})]
        sys.modules.pop("colorsys", None)
        with self.assertLogs("alkstore.worker") as logs:
            assert app.drain() == 0
        assert {job.id: job.reason for job in app.store.find_jobs()} == dict.fromkeys(ids, "unknown_task")
        assert "this module cannot be imported" in "".join(logs.output)
        assert "venv.__main__.x' cannot be imported" not in "".join(logs.output)
        assert not Path(marker).exists()
        assert not {"colorsys", "venv.__main__"} & sys.modules.keys()

    def test_a_task_of_a_script_is_refused(self):
        namespace = {"__name__": "__main__"}
        exec("def scripted(): pass", namespace)
        with self.assertRaisesMessage(InvalidTask, "No worker could import '__main__.scripted'"):
            task(namespace["scripted"]).enqueue()

    def test_bad_settings_are_named(self):
        assert checks.run_checks() == []
        for override, expected in [
            (configured(max_atempts=1), "keys among"),
            (configured(unique_key="x"), "keys among"),
            (configured(max_attempts=0), "max_attempts"),
            (configured(retry_on="chores.Missing"), "Missing"),
        ]:
            with override:
                (error,) = checks.run_checks()
                assert (error.id, expected in error.msg) == ("alkstore.E006", True)
                with self.assertRaisesMessage(ImproperlyConfigured, expected):
                    tasks.echo.enqueue()
        with configured(queues=[]):
            assert [each.id for each in checks.run_checks()] == ["alkstore.W002"]
        with self.modify_settings(INSTALLED_APPS={"remove": "alkstore.django"}):
            assert [each.id for each in checks.run_checks()] == ["alkstore.E005"]
