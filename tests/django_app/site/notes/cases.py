"""The project's own tests. They run under `manage.py test` and under pytest-django."""

from contextlib import suppress

from django.core.management import CommandError, call_command
from django.db import IntegrityError, connection, transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase

import alkstore
from alkstore.django import app
from alkstore.testing import ManualClock

from .models import Note
from .tasks import areview, awrite, review, write


def texts():
    return sorted(Note.objects.values_list("text", flat=True))


class Behaviour:
    def setUp(self):
        assert list(app.store.find_jobs()) == []

    def test_drain_runs_sync_and_async_tasks(self):
        handles = [write.enqueue("a"), awrite.enqueue("b")]
        assert app.drain() == 2
        assert [Note.objects.get(id=handle.result()).text for handle in handles] == ["a", "b"]

    def test_a_job_rolls_back_with_its_view(self):
        for path in ("/sync/kept", "/sync/lost", "/async/also kept", "/async/also lost"):
            self.client.get(path)
        app.drain()
        assert texts() == ["also kept", "also kept, outside", "also lost, outside", "kept"]

    def test_a_cancel_rolls_back_too(self):
        handle = write.enqueue("a")
        with transaction.atomic():
            assert handle.cancel()
            transaction.set_rollback(True)
        assert app.drain() == 1

    def test_a_job_that_is_left_does_not_reach_the_next_test(self):
        assert write.enqueue("left").job().state == "pending"

    def test_a_failed_query_is_raised_and_recorded(self):
        Note.objects.create(text="a")
        for task in (write, awrite):
            handle = task.enqueue("a")
            with self.assertRaises(IntegrityError):  # noqa: PT027
                app.drain()
            assert handle.job().error_type.endswith("IntegrityError")
            handle.cancel()

    def test_a_workflow_runs_by_the_manual_clock(self):
        clock = ManualClock()
        with app.override(clock=clock):
            handle = review.enqueue("a")
            app.drain()
            assert (texts(), handle.job().progress) == (["a"], "drafted")
            clock.advance(3600)
            handle.send("verdict", "good")
            app.drain()
            assert (texts(), handle.result()) == (["a", "a 2"], "good")

    def test_an_async_workflows_sync_step_uses_the_tests_connection(self):
        areview.enqueue("a")
        assert app.drain() == 2
        assert texts() == ["a", "a 2"]

    async def test_an_async_test(self):
        handles = [await write.aenqueue("a"), await awrite.aenqueue("b")]
        async with app.astore.transaction() as tx:
            handles.append(await write.using(tx=tx).aenqueue("c"))
            assert await tx.execute("SELECT 1") == [(1,)]
        assert await app.adrain() == 3
        assert {await handle.aresult() for handle in handles} == {note.id async for note in Note.objects.all()}

    def test_the_stores_own_transaction(self):
        for text in ("kept", "lost"):
            with suppress(ZeroDivisionError), app.store.transaction() as tx:
                write.using(tx=tx).enqueue(text)
                mark = "?" if connection.vendor == "sqlite" else "%s"
                assert tx.execute(f"SELECT {mark}", [text]) == [(text,)]
                assert 1 / (text == "kept")
        app.drain()
        assert texts() == ["kept"]

    def test_a_wait_times_out(self):
        with self.assertRaises(alkstore.Timeout):  # noqa: PT027
            write.enqueue("a").result(timeout=0.05)

    def test_what_needs_a_connection_of_its_own_is_refused(self):
        with self.assertRaisesRegex(CommandError, "drain"):  # noqa: PT027
            call_command("alkstore", "stats")
        with self.assertRaisesRegex(alkstore.InvalidArgument, "TransactionTestCase"):  # noqa: PT027
            app.store.listen("news").__enter__()


class InOneTransaction(Behaviour, TestCase):
    pass


class Committing(Behaviour, TransactionTestCase):
    pass


class WithNoDatabase(SimpleTestCase):
    def test_the_database_is_out_of_reach(self):
        for call in (app.drain, lambda: write.enqueue("a")):
            with self.assertRaisesRegex((AssertionError, RuntimeError), "not allowed"):  # noqa: PT027
                call()
