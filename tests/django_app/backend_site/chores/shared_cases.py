"""What any backend does. Django's `ImmediateBackend` runs these too, as the oracle."""

import sys
from datetime import datetime

from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.db import models
from django.tasks import TaskResultStatus, default_task_backend, task_backends
from django.tasks.exceptions import InvalidTask
from django.tasks.signals import task_enqueued, task_finished, task_started
from django.test import TestCase, override_settings
from django.utils import timezone

from alkstore.django import app
from chores import tasks


def finish(result):
    if default_task_backend.supports_get_result:
        app.drain(raise_errors=False)
        result.refresh()
    return result


class Colour(models.TextChoices):
    RED = "red"


class Recording(TestCase):
    def setUp(self):
        tasks.ran.clear()
        self.signals = []
        for name, signal in (("enqueued", task_enqueued), ("started", task_started), ("finished", task_finished)):

            def record(sender, task_result, name=name, **_):
                self.signals.append((name, task_result.status, task_result.attempts, len(task_result.errors)))
                self.last = (sender, task_result, sys.exc_info()[0])

            signal.connect(record, weak=False)
            self.addCleanup(signal.disconnect, record)


class AnyBackend(Recording):
    def test_a_result_describes_its_call(self):
        before = timezone.now().replace(microsecond=0)
        result = finish(tasks.charge.enqueue(4711, note="Zoë"))
        assert (result.status, result.is_finished, result.return_value) == (TaskResultStatus.SUCCESSFUL, True, 4711)
        assert (result.task, result.args, result.kwargs) == (tasks.charge, [4711], {"note": "Zoë"})
        assert (result.backend, result.errors, result.attempts, type(result.id)) == ("default", [], 1, str)
        assert result.worker_ids[0]
        assert before <= result.enqueued_at <= result.started_at == result.last_attempted_at <= result.finished_at

    def test_arguments_arrive_as_they_were_given(self):
        for args, kwargs in [
            ((), {}),
            ((1, None, "x"), {}),
            ((1,), {"args": 2, "kwargs": 3, "*0": 4, "tx": 5, "_": 6}),
        ]:
            assert finish(tasks.echo.enqueue(*args, **kwargs)).return_value == [list(args), kwargs]
        assert finish(tasks.shadowed.enqueue("one", name="two")).return_value == ["one", {"name": "two"}]

    def test_values_become_json(self):
        result = finish(tasks.echo.enqueue((1, (2,)), b"bytes", Colour.RED, deep={"a": (1.5, "🙂")}))
        assert result.return_value == [[[1, [2]], "bytes", "red"], {"deep": {"a": [1.5, "🙂"]}}]

    def test_none_is_a_result(self):
        assert finish(tasks.charge.enqueue(None)).return_value is None

    def test_an_argument_that_is_not_json_is_refused(self):
        with self.assertRaisesMessage(TypeError, "Unsupported type"):
            tasks.echo.enqueue(timezone.now())
        assert self.signals == []

    def test_a_failure_has_its_class_and_traceback(self):
        for task in (tasks.burn, tasks.aburn):
            result = finish(task.enqueue("toast"))
            (error,) = result.errors
            assert (result.status, result.attempts, error.exception_class) == ("FAILED", 1, tasks.Burnt)
            assert "raise Burnt(what)" in error.traceback
            assert error.traceback.strip().endswith("Burnt: toast")
            assert result.started_at <= result.finished_at
            with self.assertRaisesMessage(ValueError, "Task failed"):
                _ = result.return_value

    def test_other_ways_to_fail(self):
        for result, expected in [
            (tasks.leave.enqueue(), SystemExit),
            (tasks.unstorable.enqueue(), TypeError),
            (tasks.charge.enqueue(), TypeError),
            (tasks.charge.enqueue(1, order=2), TypeError),
        ]:
            assert [error.exception_class for error in finish(result).errors] == [expected]
            assert result.status == "FAILED"

    def test_the_context_describes_the_attempt(self):
        result = finish(tasks.introspect.using(priority=-3).enqueue("x"))
        assert result.return_value == [result.id, "RUNNING", 1, ["x"], -3, "x"]
        result = finish(tasks.aintrospect.enqueue(value="y"))
        assert result.return_value == [result.id, 1, "y"]

    def test_signals_of_a_success(self):
        for task in (tasks.charge, tasks.add_group):
            self.signals.clear()
            result = finish(task.enqueue("x"))
            assert self.signals == [
                ("enqueued", "READY", 0, 0),
                ("started", "RUNNING", 1, 0),
                ("finished", "SUCCESSFUL", 1, 0),
            ]
            sender, sent, raised = self.last
            assert (sender, sent.id, sent.return_value, raised) == (
                type(task_backends["default"]),
                result.id,
                "x",
                None,
            )
            assert sent.finished_at is not None

    def test_signals_of_a_failure(self):
        finish(tasks.burn.enqueue("toast"))
        assert self.signals == [("enqueued", "READY", 0, 0), ("started", "RUNNING", 1, 0), ("finished", "FAILED", 1, 1)]
        assert self.last[2] is tasks.Burnt

    async def test_an_async_task_is_enqueued_from_async_code(self):
        result = await sync_to_async(finish)(await tasks.add_group.aenqueue("cooks"))
        assert result.return_value == (await Group.objects.aget()).name == "cooks"

    def test_queues_and_priorities(self):
        for task, expected in [
            (tasks.send_mail, ("mail", 7)),
            (tasks.send_mail.using(queue_name="default", priority=0), ("default", 0)),
            (tasks.echo.using(queue_name="reports", priority=100.0), ("reports", 100)),
        ]:
            assert finish(task.enqueue()).status == "SUCCESSFUL"
            assert (self.last[1].task.queue_name, self.last[1].task.priority) == expected

    def test_an_invalid_task_is_refused(self):
        for change in (
            {"queue_name": "unlisted"},
            {"priority": 101},
            {"run_after": datetime.fromisoformat("2040-01-01")},
        ):
            with self.assertRaisesMessage(InvalidTask, ""):
                tasks.echo.using(**change)

    @override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo")
    def test_times_are_local_and_naive_without_use_tz(self):
        result = finish(tasks.echo.enqueue())
        for instant in (result.enqueued_at, result.started_at, result.finished_at):
            assert abs((instant - timezone.now()).total_seconds()) < 600
