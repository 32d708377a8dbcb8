"""Notifications. To show that one was not sent, a test sends a marker and reads up to it."""

import math
from decimal import Decimal
from itertools import takewhile

import pytest

from alkstore import Closed, CodecError, InvalidArgument, InvalidName, PayloadTooLarge, ReservedName, Wake
from tests.support.waiting import PATIENCE_S, start_waiting

pytestmark = pytest.mark.contract(version="1.0.0", adr=9)

BUFFER = 1024


@pytest.fixture
def listener(store):
    with store.listen("news") as listener:
        yield listener


def receive(listener):
    wake = listener.recv(timeout=PATIENCE_S)
    assert wake is not None, "no wake came"
    return wake.channel, wake.payload, wake.missed


def heard(store, listener):
    store.notify("news", "marker")
    return list(takewhile(lambda payload: payload != "marker", iter(lambda: receive(listener)[1], object())))


def test_a_listener_is_live_at_once_and_gets_frozen_wakes(store, listener):
    store.notify("news")
    wake = next(iter(listener))
    assert isinstance(wake, Wake)
    assert (wake.channel, wake.payload, wake.missed) == ("news", None, False)
    with pytest.raises(AttributeError):
        wake.missed = True
    assert listener.recv(timeout=0) is listener.recv(timeout=0.01) is None


def test_payloads_arrive_in_order_equal_and_of_the_same_type(store, listener):
    values = [None, "", True, 1, 1, 1.0, 10**30, "a\0\ud800🐘'\\", {"b": [0.1], "a": None}]
    for value in [*values, Decimal("1.10")]:
        store.notify("news", value)
    assert repr(heard(store, listener)) == repr([*values, "1.10"])


def test_every_listener_of_every_store_hears_a_notification(open_store, store, listener):
    with store.listen("news") as second, open_store().listen("news") as elsewhere:
        waiters = [start_waiting(listener.recv), start_waiting(next, iter(elsewhere))]
        store.notify("news", 1)
        assert [waiter.result().payload for waiter in waiters] == [1, 1]
        assert receive(second) == ("news", 1, False)
    store.notify("news", 2)
    assert heard(store, listener) == [2]


def test_any_name_is_its_own_channel(store):
    names = ["a", "A", "a ", "x" * 255, "x" * 254 + "y", "🐘" * 255, "a'b\"c;--", "%s %(a)s ? $1 \\"]
    with store.listen(*names, "a") as everything, store.listen(names[4]) as one:
        for name in ["unheard", *names]:
            store.notify(name, len(name))
        assert [receive(everything) for _ in names] == [(name, len(name), False) for name in names]
        assert receive(one) == (names[4], 255, False)


def test_jobs_and_events_of_the_same_name_are_not_notifications(store, listener):
    store.queue("news").enqueue("job")
    store.stream("news").publish("event")
    assert heard(store, listener) == []


def test_nothing_is_replayed_to_a_later_listener(store):
    store.notify("news", "before any listener")
    with store.listen("news") as first:
        assert heard(store, first) == []
        for number in range(10):
            store.notify("news", number)
            with store.listen("news") as later:
                assert heard(store, later) == []


def test_a_notification_is_sent_when_a_store_transaction_commits(store, listener):
    def notify(payload, *, then=lambda: None):
        with store.transaction() as tx:
            store.notify("news", payload, tx=tx)
            store.notify("news", payload + 1, tx=tx)
            assert listener.recv(timeout=0.01) is None
            then()

    with pytest.raises(ZeroDivisionError):
        notify(10, then=lambda: 1 / 0)
    notify(20)
    assert heard(store, listener) == [20, 21]


def test_a_notification_is_sent_when_the_callers_connection_commits(store, listener, connect):
    connection = connect()
    store.notify("news", "lost", tx=connection)
    connection.rollback()
    store.notify("news", "kept", tx=connection)
    assert listener.recv(timeout=0.01) is None
    connection.commit()
    assert receive(listener) == ("news", "kept", False)


def test_identical_notifications_in_one_transaction_arrive_at_least_once(store, listener):
    with store.transaction() as tx:
        store.notify("news", 1, tx=tx)
        store.notify("news", 1, tx=tx)
    assert heard(store, listener) in ([1], [1, 1])


def test_the_limit_is_7999_encoded_bytes_whatever_the_channel(store):
    channel = "🐘" * 255
    largest = ["x" * 7997, "é" * 1332 + "x" * 5]  # Two quotes, and six bytes for each escape.
    with store.listen(channel) as listener:
        with store.transaction() as tx:
            for payload in largest:
                with pytest.raises(PayloadTooLarge):
                    store.notify(channel, payload + "x", tx=tx)
                store.notify(channel, payload, tx=tx)
        assert [receive(listener)[1] for _ in largest] == largest


def test_a_slow_listener_loses_the_oldest_and_is_told_first_for_each_affected_channel(store):
    with store.listen("a", "b", "c") as slow, store.listen("news") as prompt:
        with store.transaction() as tx:
            store.notify("a", "dropped", tx=tx)
            store.notify("a", "dropped too", tx=tx)
            store.notify("b", "dropped", tx=tx)
            for number in range(BUFFER):
                store.notify("c", number, tx=tx)
        assert heard(store, prompt) == []  # By now the slow one has been handed everything.

        assert {receive(slow), receive(slow)} == {("a", None, True), ("b", None, True)}
        assert [receive(slow) for _ in range(BUFFER)] == [("c", number, False) for number in range(BUFFER)]
        store.notify("a", "fresh")
        assert receive(slow) == ("a", "fresh", False)


@pytest.mark.parametrize(("engine", "api"), [("sqlite", "sync")])
def test_sqlite_prunes_its_rows_and_says_so_to_a_listener_that_had_not_read_them(store, database, listener):
    with store.transaction() as tx:
        store.notify("news", "pruned", tx=tx)
        for number in range(10_100):
            store.notify("noise", number, tx=tx)
    [(rows,)] = database.execute(f"SELECT count(*) FROM {database.table('notifications')}")
    assert rows <= 10_000
    assert receive(listener) == ("news", None, True)


def test_a_closed_listener_ends_iteration_and_refuses_to_receive(store, listener):
    iterating, receiving = start_waiting(list, listener), start_waiting(listener.recv)
    listener.close()
    listener.close()
    assert iterating.result() == list(listener) == []
    with store.listen("news") as left:
        pass
    for call in [receiving.result, listener.recv, left.recv]:
        with pytest.raises(Closed):
            call()


@pytest.mark.parametrize("engine", ["postgres"])
@pytest.mark.direct
def test_behind_a_pooler_listening_needs_a_direct_connection(open_store, database):
    pooled = open_store(pooler=True)
    with pytest.raises(InvalidArgument, match="listen_url"):
        pooled.listen("news")
    with open_store(pooler=True, listen_url=database.url).listen("news") as listener:
        pooled.notify("news", 1)
        assert receive(listener) == ("news", 1, False)


def test_wake_workers_does_not_silence_notifications(open_store):
    store = open_store(wake_workers=False)
    with store.listen("news") as listener:
        store.notify("news", 1)
        assert receive(listener) == ("news", 1, False)


def test_bad_arguments_are_refused(store, listener):
    for name in ["", " ", "x" * 256, "a\0", "\ud800", None, "__alkstore_x"]:
        for call in [store.notify, lambda name: store.listen("fine", name)]:
            with pytest.raises(ReservedName if name == "__alkstore_x" else InvalidName):
                call(name)
    for call in [store.listen, lambda: listener.recv(timeout=math.nan), lambda: store.notify("news", tx=object())]:
        with pytest.raises(InvalidArgument):
            call()
    for payload in [math.nan, object()]:
        with pytest.raises(CodecError):
            store.notify("news", payload)
    assert heard(store, listener) == []
