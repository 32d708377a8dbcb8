"""The network between us and the server goes silent, or drops a reply."""

import pytest

import alkstore
from tests.support.processes import StoreAddress
from tests.support.waiting import in_background, start_waiting


def test_a_silent_connection_is_given_up_and_replaced(database, proxy):
    """Both APIs share one stall, because it takes seconds to notice."""
    address = StoreAddress(proxy.route(database.url), database.options | {"busy_timeout_s": 1})
    stalled = address.open(), address.using("async").open()
    waiting = address.open(), address.using("async").open()
    with stalled[0] as sync_store, stalled[1] as async_store, waiting[0] as first, waiting[1] as second:
        queues = [sync_store.queue("sync"), async_store.queue("async")]
        assert [queue.jobs() for queue in queues] == [[], []]
        waiters = [
            start_waiting(first.queue("sync").claim, timeout=None),
            start_waiting(second.queue("async").claim, timeout=None),
        ]

        proxy.stall()
        calls = [in_background(queue.enqueue, "unheard") for queue in queues]
        for call in calls:
            with pytest.raises(alkstore.DatabaseError) as caught:
                call.result()
            assert not isinstance(caught.value, alkstore.Busy), "for all we know, it was written"
        proxy.admit_new_connections()

        job_ids = [queue.enqueue("heard") for queue in queues]
        assert [waiter.result().id for waiter in waiters] == job_ids


def test_a_store_closes_while_the_network_is_silent(open_store, database, proxy):
    store = open_store(proxy.route(database.url), busy_timeout_s=1)
    waiter = start_waiting(store.queue("jobs").claim, timeout=None)
    proxy.stall()

    in_background(store.close).result()

    with pytest.raises(alkstore.Closed):
        waiter.result()


def test_opening_gives_up_on_a_server_that_never_answers(open_store, database, proxy):
    proxy.stall()

    with pytest.raises(alkstore.DatabaseError):
        in_background(open_store, proxy.route(database.url), busy_timeout_s=0.2).result()


@pytest.mark.parametrize("call", ["enqueue", "enqueue_many", "transaction"])
def test_a_lost_commit_reply_is_not_busy_and_not_retried(open_store, database, proxy, call):
    store = open_store(proxy.route(database.url))
    queue = store.queue("jobs")

    def transaction():
        with store.transaction() as tx:
            queue.enqueue("only once", tx=tx)

    calls = {
        "enqueue": lambda: queue.enqueue("only once"),
        "enqueue_many": lambda: queue.enqueue_many(["only once"]),
        "transaction": transaction,
    }
    proxy.lose_commit_reply(b"only once")

    with pytest.raises(alkstore.DatabaseError) as caught:
        calls[call]()

    assert not isinstance(caught.value, alkstore.Busy)
    assert [job.payload for job in queue.jobs()] == ["only once"]
