"""Commits that the standby lacks: their writer is not told that they are safe, and no decision rests on the standby."""

import logging
from contextlib import closing

import pytest

import alkstore
from tests.drills.load import effect
from tests.drills.pair import ask
from tests.support.databases import with_settings
from tests.support.waiting import in_background, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def database(replicated):
    return replicated


def in_transaction(store):
    with store.transaction() as tx:
        store.queue("emails").enqueue("hello", tx=tx)


def alone(store):
    store.queue("emails").enqueue("hello")


@pytest.mark.parametrize("write", [alone, in_transaction])
def test_a_commit_whose_wait_for_the_standby_is_cancelled_is_not_acknowledged(pair, open_store, write):
    """Postgres reports success, with a warning."""
    store = open_store(busy_timeout_s=30)
    pair.add_standby()
    pair.standby.stop()
    writing = in_background(write, store)
    (backend,) = wait_until(pair.waiting_commits)
    ask(pair.primary, f"SELECT pg_cancel_backend({backend})")
    with pytest.raises(alkstore.DatabaseError, match="standby") as raised:
        writing.result()
    assert not isinstance(raised.value, alkstore.Busy)
    assert len(store.queue("emails").jobs()) == 1  # the error is not raised again


@pytest.mark.parametrize("api", ["sync"])
def test_a_commit_that_waits_for_the_standby_is_unseen_and_outlasts_the_timeouts(pair, database, open_store):
    reader = open_store()
    writer = open_store(with_settings(database.url, statement_timeout=1000), busy_timeout_s=0.5)
    pair.add_standby()
    pair.standby.stop()
    with pytest.raises(alkstore.DatabaseError, match="check whether it happened"):
        alone(writer)
    assert len(pair.waiting_commits()) == 1
    assert reader.queue("emails").jobs() == []
    pair.standby.start()
    wait_until(reader.queue("emails").jobs)


def test_a_signal_is_not_dropped_because_the_standby_lacks_its_run(pair, database):
    with closing(alkstore.App(database.url, **database.options, busy_timeout_s=1)) as app:
        task = app.task(name="wait")(lambda: None)
        app.open()
        pair.add_standby()
        ask(pair.standby, "SELECT pg_wal_replay_pause()")
        handle = task.enqueue()
        pair.primary.stop("immediate")
        with pytest.raises(alkstore.Busy, match="standby"):
            handle.send("paid", None)
        pair.promote()
        assert handle.send("paid", None)


def test_a_run_does_not_replay_from_a_standby_that_lacks_its_steps(pair, database, caplog):
    caplog.set_level(logging.WARNING)
    booked = []
    with closing(alkstore.App(database.url, **database.options, busy_timeout_s=1)) as app:

        def book() -> None:
            booked.append(True)
            wait_until(lambda: len(booked) == 1 or pair.standby is None)  # a second effect needs a primary
            with app.store.transaction() as tx:
                tx.execute(effect("book", 1))
                alkstore.current_job().checkpoint(None, tx=tx)

        @app.task(name="fulfil")
        def fulfil() -> None:
            if booked:
                pair.primary.stop("immediate")
            alkstore.current_job().step("book", book)
            alkstore.current_job().receive("paid")

        app.open()
        pair.add_standby()
        ask(pair.standby, "SELECT pg_wal_replay_pause()")
        handle = fulfil.enqueue()
        app.drain()
        handle.send("paid", None)
        replaying = in_background(app.drain)
        wait_until(lambda: len(booked) > 1 or "standby" in caplog.text)
        pair.promote()
        replaying.result()
        assert handle.job().state == "done"
    assert database.execute("SELECT kind FROM effects") == [("book",)]
