"""The database refuses the write that marks a job dead: the error surfaces and the job survives."""

from contextlib import contextmanager

import pytest

import alkstore


@contextmanager
def deaths_refused(database):
    jobs = database.table("jobs")
    trigger = f"CREATE TRIGGER no_deaths BEFORE UPDATE ON {jobs} FOR EACH ROW WHEN (NEW.phase = 'dead')"
    if database.engine == "sqlite":
        database.execute(f"{trigger} BEGIN SELECT RAISE(ABORT, 'no deaths today'); END")
    else:
        body = "BEGIN RAISE EXCEPTION 'no deaths today'; END"
        database.execute(f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $${body}$$")
        database.execute(f"{trigger} EXECUTE FUNCTION refuse()")
    with pytest.raises(alkstore.DatabaseError, match="no deaths today") as caught:
        yield
    assert not isinstance(caught.value, alkstore.Busy)
    assert caught.value.__cause__ is not None
    database.execute("DROP TRIGGER no_deaths" + ("" if database.engine == "sqlite" else f" ON {jobs}"))


@pytest.mark.parametrize("verb", ["fail", "retry"])
def test_the_holder_keeps_its_claim(store, database, verb):
    queue = store.queue("jobs", max_attempts=1)
    job_id = queue.enqueue("work")
    complete = getattr(queue.claim(), verb)
    before = queue.get_job(job_id)

    with deaths_refused(database):
        complete("broken")

    assert queue.get_job(job_id) == before
    assert complete("broken")
    assert queue.get_job(job_id).state == "dead"


def test_a_lapsed_last_attempt_is_buried_later(store, database, clock):
    queue = store.queue("jobs", max_attempts=1, visibility_timeout_s=30)
    job_id = queue.enqueue("work")
    queue.claim()
    clock.advance(30)

    with deaths_refused(database):
        queue.claim()

    assert queue.get_job(job_id).state == "processing"
    assert queue.claim() is None
    assert queue.get_job(job_id).last_error == "claim expired"


def test_an_expired_job_is_buried_later(store, database, clock):
    queue = store.queue("jobs")
    job_id = queue.enqueue("work", expires=30)
    clock.advance(30)

    with deaths_refused(database):
        store.maintain()

    assert queue.get_job(job_id).payload == "work"
    store.maintain()
    assert queue.get_job(job_id).last_error == "expired"
