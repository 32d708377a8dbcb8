"""A limit on file size, set in a child, makes writes fail as they do on a full disk."""

import resource
import sqlite3
from contextlib import contextmanager

import pytest

import alkstore

PAYLOAD = "x" * 20_000


@contextmanager
def room_for(size):
    original = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, original[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)


def fill_the_disk(parent, address, in_transaction):
    with address.open() as store:
        queue = store.queue("jobs")
        accepted = []

        def enqueue_a_pair():
            if not in_transaction:
                return queue.enqueue_many([PAYLOAD] * 2)
            with store.transaction() as tx:
                return [queue.enqueue(PAYLOAD, tx=tx), queue.enqueue(PAYLOAD, tx=tx)]

        def overflow():
            for _ in range(100):
                accepted.extend(enqueue_a_pair())

        with room_for(1_000_000):
            with pytest.raises(alkstore.DatabaseError) as caught:
                overflow()
            assert not isinstance(caught.value, alkstore.Busy)
            assert isinstance(caught.value.__cause__, sqlite3.Error)
            assert accepted
            assert [job.id for job in queue.jobs()] == accepted
        return accepted + enqueue_a_pair()


@pytest.mark.parametrize("in_transaction", [False, True], ids=["alone", "in a transaction"])
def test_nothing_is_lost_and_writes_resume_with_room(address, children, open_store, database, in_transaction):
    accepted = children.run(fill_the_disk, address, in_transaction)

    claims = open_store().queue("jobs").claim_batch(1000)
    assert [(claim.id, claim.payload) for claim in claims] == [(job_id, PAYLOAD) for job_id in accepted]
    assert database.execute("PRAGMA integrity_check") == [("ok",)]
