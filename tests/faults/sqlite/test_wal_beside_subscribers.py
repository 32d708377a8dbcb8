"""A subscriber that stops in the middle of a page must not keep a read transaction open."""

from pathlib import Path

from tests.faults.sqlite.test_wal_growth import MAX_WAL_BYTES
from tests.support.waiting import PATIENCE_S


def test_the_wal_stays_bounded_beside_a_parked_subscriber_and_listener(open_store, database):
    idle = open_store()
    idle.stream("events").publish_many(range(3))
    parked = iter(idle.stream("events").subscribe())
    assert next(parked).payload == 0
    busy = open_store(synchronous="normal")

    with idle.listen("news") as listener:
        for batch in range(100):
            busy.stream("events").publish_many(["x" * 500] * 500)
            busy.notify("news", batch)

        # The payloads alone are twice the limit.
        assert Path(f"{database.path}-wal").stat().st_size < MAX_WAL_BYTES
        assert [next(parked).offset for _ in range(4)] == [2, 3, 4, 5]
        assert listener.recv(timeout=PATIENCE_S).payload == 0
