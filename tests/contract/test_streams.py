"""Publishing, reading, subscribing and trimming."""

import math
import time
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

import pytest

from alkstore import Busy, CodecError, InvalidArgument, InvalidName, PayloadTooLarge, ReservedName, StreamEvent
from tests.support.jobs import seconds
from tests.support.waiting import PATIENCE_S, in_background, start_waiting

pytestmark = pytest.mark.contract(version="1.0.0", adr=8)


@dataclass
class Sale:
    price: Decimal


@pytest.fixture
def stream(store):
    return store.stream("sales")


def log(events):
    return [(event.offset, event.payload) for event in events]


def test_events_are_numbered_from_one_and_come_back_frozen(stream, clock):
    assert (stream.head(), stream.read_since(0)) == (0, [])
    published_at = clock.now()
    assert stream.publish({"id": 1}, key="k") == 1
    clock.advance(5)
    assert stream.publish_many((letter for letter in "ab"), key="k") == [2, 3]
    assert stream.publish_many([]) == []
    assert stream.publish(None) == stream.head() == 4

    events = stream.read_since(0)
    assert log(events) == [(1, {"id": 1}), (2, "a"), (3, "b"), (4, None)]
    assert [event.key for event in events] == ["k", "k", "k", None]
    assert [event.created_at for event in events] == [published_at, *[clock.now()] * 3]
    assert isinstance(events[0], StreamEvent)
    assert (events[0].stream, events[0].created_at.utcoffset()) == ("sales", seconds(0))
    assert events == stream.read_since(0)
    for field in ["offset", "payload"]:
        with pytest.raises(AttributeError):
            setattr(events[0], field, 9)


def test_each_name_is_its_own_stream_and_no_queue(store):
    names = ["a", "A", "a ", "🐘" * 255, "a'b\"c;--", "%s %(a)s ? $1 \\"]
    assert [store.stream(name).publish(name) for name in names] == [1] * len(names)
    for name in names:
        assert log(store.stream(name).read_since(0)) == [(1, name)]
    assert store.queue("a").claim() is None


def test_reads_are_pages_of_a_thousand_and_a_subscriber_crosses_them(stream):
    assert stream.publish_many(range(1, 2101)) == list(range(1, 2101))
    assert [event.offset for event in stream.read_since(0)] == list(range(1, 1001))
    assert log(stream.read_since(7, limit=2)) == [(8, 8), (9, 9)]
    assert len(stream.read_since(0, limit=5000)) == 2100
    assert stream.read_since(0, limit=0) == stream.read_since(0, limit=-1) == []
    assert stream.read_since(2100) == stream.read_since(2**63 - 1) == []
    assert log(stream.subscribe(timeout=0)) == [(number, number) for number in range(1, 2101)]


def test_payloads_come_back_equal_and_of_the_same_type(stream):
    values = [None, True, 1, 1.0, 10**30, "1", "a\0\ud800🐘", [], {"b": 1, "a": [0.1]}]
    stream.publish_many(values)
    assert [repr(event.payload) for event in stream.read_since(0)] == [repr(value) for value in values]


def test_a_typed_handle_decodes_lazily_so_one_bad_payload_harms_no_other(store, stream):
    typed = store.stream("sales", type=Sale)
    stream.publish("not a sale")
    typed.publish(Sale(Decimal("1.10")))
    assert stream.read_since(1)[0].payload == {"price": "1.10"}
    for bad, good in [typed.read_since(0), typed.subscribe(timeout=0)]:
        assert good.payload == Sale(Decimal("1.10"))
        with pytest.raises(CodecError):
            _ = bad.payload


def test_events_commit_with_a_store_transaction_and_a_rollback_leaves_no_gap(store, stream, orders):
    def sell(order, *, then=lambda: None):
        with store.transaction() as tx:
            assert stream.publish(order, tx=tx) is None
            orders.add(tx, order)
            assert stream.publish_many([order + 1, order + 2], tx=tx) is None
            assert (stream.head(), stream.read_since(0)) == (0, [])
            then()

    with pytest.raises(ZeroDivisionError):
        sell(10, then=lambda: 1 / 0)
    sell(20)
    assert stream.head() == 3
    assert (log(stream.read_since(0)), orders.committed()) == ([(1, 20), (2, 21), (3, 22)], [20])


def test_events_commit_with_the_callers_connection_even_as_its_first_statement(stream, connect):
    connection = connect()
    for publish in [stream.publish, stream.publish_many]:
        head = stream.head()
        assert publish(["lost"], tx=connection) is None
        assert stream.head() == head
        connection.rollback()
        publish(["kept"], tx=connection)
        connection.commit()
    assert log(stream.read_since(0)) == [(1, ["kept"]), (2, "kept")]


def test_in_autocommit_a_publish_stands_alone(stream, connect, engine):
    connection = connect(**({"isolation_level": None} if engine == "sqlite" else {"autocommit": True}))
    assert stream.publish_many(["a", "b"], tx=connection) is None
    assert log(stream.read_since(0)) == [(1, "a"), (2, "b")]


def test_a_transaction_that_committed_comes_before_a_later_publish_though_no_one_read(stream, connect):
    connection = connect()
    stream.publish_many(range(1, 2501), tx=connection)
    connection.commit()
    assert stream.publish(2501) == 2501
    assert log(stream.read_since(0, limit=3000)) == [(number, number) for number in range(1, 2502)]


def test_head_counts_the_whole_of_a_large_commit(stream, connect):
    connection = connect()
    stream.publish_many(range(2500), tx=connection)
    connection.commit()
    assert stream.head() == 2500


@pytest.mark.parametrize("engine", ["postgres"])
def test_an_open_publisher_blocks_no_one_and_is_not_skipped(stream, connect):
    slow, quick = connect(), connect()
    stream.publish("slow 1", tx=slow)
    stream.publish("quick", tx=quick)
    quick.commit()
    assert stream.publish("alone") == 2
    events = stream.subscribe()
    assert log(islice(events, 2)) == [(1, "quick"), (2, "alone")]
    stream.publish("slow 2", tx=slow)
    slow.commit()
    assert log(islice(events, 2)) == log(stream.read_since(2)) == [(3, "slow 1"), (4, "slow 2")]


@pytest.mark.parametrize("engine", ["sqlite"])
def test_a_publish_that_forgets_tx_is_busy(store, stream):
    with store.transaction(), pytest.raises(Busy):
        stream.publish("x")
    assert stream.head() == 0


def test_live_readers_and_a_replay_see_one_gapless_order(open_store, store, stream):
    def publish(writer):
        for number in range(0, 10, 2):
            with store.transaction() as tx:
                stream.publish_many([[writer, number], [writer, number + 1]], tx=tx)

    def read(source):
        return log(islice(source.stream("sales").subscribe(), 30))

    readers = [in_background(read, source) for source in [store, open_store()]]
    for publisher in [in_background(publish, writer) for writer in range(3)]:
        publisher.result()
    replay = log(stream.read_since(0))
    assert [reader.result() for reader in readers] == [replay, replay]
    assert [offset for offset, _ in replay] == list(range(1, 31))
    for writer in range(3):
        assert [number for _, (author, number) in replay if author == writer] == list(range(10))


def test_a_subscriber_starts_from_after_else_the_saved_offset_else_zero_and_never_saves(stream):
    stream.publish_many(["a", "b", "c"])
    stream.save_offset("totals", 1)

    def read(*consumer, **options):
        return "".join(event.payload for event in stream.subscribe(*consumer, timeout=0, **options))

    assert read() == read("newcomer") == read("totals", after=0) == "abc"
    assert (read("totals"), read("totals", after=2), read(after=3), read(after=9)) == ("bc", "c", "", "")
    assert (stream.get_offset("totals"), list(stream.consumers())) == (1, ["totals"])


def test_a_subscriber_wakes_on_a_commit_from_any_connection(open_store, store, connect):
    name = "🐘\"';" * 60
    stream, connection = store.stream(name), connect()

    def in_a_store_transaction(payload):
        with store.transaction() as tx:
            stream.publish(payload, tx=tx)

    def on_the_callers_connection(payload):
        stream.publish(payload, tx=connection)
        connection.commit()

    events = iter(stream.subscribe())
    ways = [stream.publish, open_store().stream(name).publish, in_a_store_transaction, on_the_callers_connection]
    for number, publish in enumerate(ways, 1):
        waiter = start_waiting(next, events)
        publish(number)
        assert log([waiter.result()]) == [(number, number)]


@pytest.mark.parametrize("engine", ["postgres"])
@pytest.mark.parametrize("options", [{"wake_workers": False}, {"pooler": True}], ids=["quiet", "pooler"])
def test_a_subscriber_that_gets_no_wakes_polls(open_store, options):
    waiter = start_waiting(next, iter(open_store(**options).stream("sales").subscribe()))
    assert open_store(**options).stream("sales").publish("x") == waiter.result().offset


def test_a_subscribers_timeout_is_real_time_and_starts_again_after_each_event(stream):
    stream.publish(1)
    seen = []
    for event in stream.subscribe(timeout=0.02):
        seen.append(event.payload)
        if len(seen) == 1:
            time.sleep(0.03)  # Work that outlasts the timeout.
            stream.publish(2)
    assert seen == [1, 2]


def test_trimming_keeps_offsets_and_readers_go_on_from_the_oldest_event_kept(store, stream):
    stream.publish_many(["a", "b", "c", "d"])
    store.stream("other").publish("x")
    assert [stream.trim_to(offset) for offset in [0, 2, 2, 1]] == [0, 2, 0, 0]
    assert log(stream.read_since(0)) == log(stream.subscribe(after=1, timeout=0)) == [(3, "c"), (4, "d")]
    assert log(stream.read_since(0, limit=1)) == [(3, "c")]
    assert (stream.trim_to(99), stream.head(), stream.read_since(0)) == (2, 4, [])
    assert stream.publish("e") == 5
    assert next(iter(stream.subscribe(timeout=PATIENCE_S))).offset == 5
    assert log(store.stream("other").read_since(0)) == [(1, "x")]


def test_a_trim_covers_a_large_commit_that_no_one_has_read(store, stream):
    with store.transaction() as tx:
        stream.publish_many(range(1, 2502), tx=tx)
    assert stream.trim_to(2500) == 2500
    assert log(stream.read_since(0)) == [(2501, 2501)]


def test_a_refused_publish_writes_nothing_and_spares_the_transaction(store, stream):
    with store.transaction() as tx:
        for error, payload, key in [
            (CodecError, math.nan, None),
            (CodecError, object(), None),
            (PayloadTooLarge, "x" * 2**24, None),
            *[(InvalidName, "x", key) for key in ["", "a\0", "\ud800", "k" * 256, 7]],
        ]:
            with pytest.raises(error):
                stream.publish(payload, key=key, tx=tx)
            with pytest.raises(error):
                stream.publish_many(["fine", payload], key=key, tx=tx)
        stream.publish("kept", tx=tx)
    assert log(stream.read_since(0)) == [(1, "kept")]


def test_bad_arguments_are_refused(store, stream):
    for name in ["", " ", "x" * 256, "a\0", None]:
        with pytest.raises(InvalidName):
            store.stream(name)
    with pytest.raises(ReservedName):
        store.stream("__alkstore_x")
    for offset in [-1, 1.5, "1", 2**63]:
        for call in [stream.read_since, stream.trim_to, lambda after: list(stream.subscribe(after=after, timeout=0))]:
            with pytest.raises(InvalidArgument):
                call(offset)
    for call in [
        lambda: stream.read_since(0, limit="1"),
        lambda: list(stream.subscribe(timeout=math.nan)),
        lambda: list(stream.subscribe("", timeout=0)),
        lambda: stream.publish("x", tx=object()),
        lambda: stream.publish_many("one payload"),
    ]:
        with pytest.raises(InvalidArgument):
            call()
