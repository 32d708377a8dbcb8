"""A publisher that stays in its transaction."""

import pytest

from tests.support.processes import wait_at_gate
from tests.support.waiting import PATIENCE_S, start_waiting


def publish_and_stay_open(parent, address):
    with address.open() as store, store.transaction() as tx:
        store.stream("events").publish("slow", tx=tx)
        wait_at_gate(parent)


@pytest.mark.parametrize("outcome", ["commits", "is killed"])
def test_an_open_publisher_delays_no_one_and_leaves_no_gap(address, children, live_store, outcome):
    stream = live_store.stream("events")
    events = iter(stream.subscribe(timeout=PATIENCE_S))
    slow = children.start(publish_and_stay_open, address)
    slow.receive()
    slow.freeze()
    first = start_waiting(next, events)

    assert stream.publish("alone") == 1
    with live_store.transaction() as tx:
        stream.publish("in a transaction", tx=tx)
    seen = [first.result(), next(events)]
    assert stream.head() == 2

    if outcome == "commits":
        slow.thaw()
        slow.send()
        slow.result()
    else:
        slow.kill()
    late = ["slow"] if outcome == "commits" else []
    stream.publish("last")
    seen += [next(events) for _ in range(len(late) + 1)]
    expected = ["alone", "in a transaction", *late, "last"]
    assert [(event.offset, event.payload) for event in seen] == list(enumerate(expected, 1))
