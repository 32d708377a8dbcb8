"""Flow control's statements on a SQLAlchemy session, with each driver."""

import pytest

from tests.integrations import test_sqlalchemy
from tests.support.jobs import ids, payloads

pytestmark = [pytest.mark.contract(version="1.0.0", adr=14), test_sqlalchemy.on_each_driver]

borrow = test_sqlalchemy.borrow


@pytest.mark.parametrize("kind", ["session"])
def test_keys_follow_the_sessions_transaction(queue, borrow, clock):
    queue.enqueue_many(["acked", "cancelled", "last"], concurrency_key="🐘")
    twin = queue.enqueue("twin", unique_key="live", delay=3600)
    queue.enqueue("expired", unique_key="expired", expires=5, delay=3600)
    (holder,) = queue.claim_batch(9)
    clock.advance(5)
    session = borrow()

    def write():
        assert queue.enqueue("x", unique_key="live", tx=session) == twin
        queue.enqueue("new", unique_key="expired", delay=3600, tx=session)
        assert holder.ack(tx=session)

    write()
    session.rollback()
    assert payloads(queue) == ["acked", "cancelled", "last", "twin", "expired"]
    write()
    session.commit()
    assert payloads(queue, state="pending") == ["cancelled", "last", "twin", "new"]
    (holder,) = queue.claim_batch(9)
    assert queue.cancel(holder.id, tx=session)
    session.commit()
    assert ids(queue.claim_batch(9)) == []
    assert not holder.ack(tx=session)
    session.commit()
    assert queue.claim().payload == "last"
