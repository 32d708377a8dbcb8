"""Saved offsets, and the exactly-once effects that they allow."""

import pytest

from alkstore import ConsumerStats, InvalidArgument, InvalidName, ReservedName
from tests.support.waiting import in_background

pytestmark = pytest.mark.contract(version="1.0.0", adr=8)


@pytest.fixture
def stream(store):
    stream = store.stream("sales")
    stream.publish_many(range(1, 11))
    return stream


def test_an_offset_moves_only_forward(stream):
    assert stream.get_offset("totals") == 0
    assert [stream.save_offset("totals", offset) for offset in [0, 3, 3, 2, 4]] == [False, True, False, False, True]
    assert stream.get_offset("totals") == 4


def test_an_offset_moves_only_from_where_it_is_expected(stream):
    assert stream.save_offset("totals", 5, expected=1) is False
    assert stream.get_offset("totals") == 0
    assert stream.save_offset("totals", 2, expected=0) is True
    for offset, expected in [(5, 0), (5, 1), (5, 3), (2, 2), (1, 2)]:
        assert stream.save_offset("totals", offset, expected=expected) is False
    assert stream.save_offset("totals", 5, expected=2) is True
    assert stream.get_offset("totals") == 5


def test_a_reset_goes_anywhere(stream):
    for offset in [7, 2, 2**63 - 1, 0]:
        stream.reset_offset("totals", offset)
        assert stream.get_offset("totals") == offset
    assert stream.save_offset("totals", 1, expected=0)


def test_each_consumer_of_each_stream_has_its_own_offset_and_lag(store, stream):
    assert stream.consumers() == {}
    stream.save_offset("totals", 4)
    stream.save_offset("Totals", 10)
    store.stream("other").save_offset("totals", 1)
    with store.transaction() as tx:
        stream.publish(11, tx=tx)
    consumers = stream.consumers()
    assert consumers == {"totals": ConsumerStats(offset=4, lag=7), "Totals": ConsumerStats(offset=10, lag=1)}
    with pytest.raises(AttributeError):
        consumers["totals"].lag = 0


def test_a_consumer_past_the_head_has_no_lag(stream):
    stream.reset_offset("totals", 99)
    assert stream.consumers() == {"totals": ConsumerStats(offset=99, lag=0)}


def test_an_offset_commits_with_a_store_transaction(store, stream):
    def save(*, then=lambda: None):
        with store.transaction() as tx:
            assert stream.save_offset("totals", 3, expected=0, tx=tx)
            assert (stream.get_offset("totals", tx=tx), stream.get_offset("totals")) == (3, 0)
            then()

    with pytest.raises(ZeroDivisionError):
        save(then=lambda: 1 / 0)
    save()
    assert stream.get_offset("totals") == 3


def test_an_offset_commits_with_the_callers_connection_even_as_its_first_statement(stream, connect):
    connection = connect()
    for before, after, expected in [(0, 1, None), (1, 2, 1), (2, 3, None)]:
        for finish in [connection.rollback, connection.commit]:
            assert stream.save_offset("totals", after, expected=expected, tx=connection)
            assert (stream.get_offset("totals", tx=connection), stream.get_offset("totals")) == (after, before)
            finish()
    assert stream.get_offset("totals") == 3


def test_rival_consumers_apply_each_event_exactly_once(store, stream, orders):
    def consume():
        applied = []
        for event in stream.read_since(0):
            with store.transaction() as tx:
                if stream.save_offset("totals", event.offset, expected=event.offset - 1, tx=tx):
                    orders.add(tx, event.payload)
                    applied.append(event.payload)
        return applied

    rivals = [in_background(consume) for _ in range(3)]
    assert sorted(order for rival in rivals for order in rival.result()) == orders.committed() == list(range(1, 11))


def test_bad_consumers_and_offsets_are_refused_and_spare_the_transaction(store, stream):
    with store.transaction() as tx:
        for name in ["", " ", "x" * 256, "a\0", None, "__alkstore_x"]:
            for call in [
                lambda name: stream.save_offset(name, 1, tx=tx),
                lambda name: stream.get_offset(name, tx=tx),
                lambda name: stream.reset_offset(name, 1),
            ]:
                with pytest.raises(ReservedName if name == "__alkstore_x" else InvalidName):
                    call(name)
        for value in [-1, 1.5, "1", 2**63]:
            for call in [
                lambda offset: stream.save_offset("totals", offset, tx=tx),
                lambda offset: stream.save_offset("totals", 1, expected=offset, tx=tx),
                lambda offset: stream.reset_offset("totals", offset),
            ]:
                with pytest.raises(InvalidArgument):
                    call(value)
        assert stream.save_offset("totals", 1, tx=tx)
    assert stream.consumers() == {"totals": ConsumerStats(offset=1, lag=9)}
