"""A store that is in use when its process forks. The forking is done in a child, away from pytest."""

import os
from multiprocessing import Pipe

import pytest

import alkstore
from tests.support.blocking import BackgroundLoop, unwrap
from tests.support.processes import fork, wait_at_gate
from tests.support.waiting import PATIENCE_S, start_waiting


def inherited(handle):
    """The parent's event loop does not survive a fork, so an async handle moves to a new one."""
    return handle if unwrap(handle) is handle else BackgroundLoop().wrap(unwrap(handle))


def rally_across_a_fork(parent, address):
    with address.open() as store:
        pings, pongs = store.queue("pings"), store.queue("pongs")
        pings.enqueue(0)
        asleep_during_the_fork = start_waiting(pongs.claim, timeout=PATIENCE_S)

        def answer():
            own_pings, own_pongs = inherited(pings), inherited(pongs)
            for _ in range(20):
                claim = own_pings.claim(timeout=PATIENCE_S)
                own_pongs.enqueue(claim.payload)
                assert claim.ack()
            inherited(store).close()

        join = fork(answer)
        answers = [asleep_during_the_fork.result().payload]
        for number in range(1, 20):
            pings.enqueue(number)
            answers.append(pongs.claim(timeout=PATIENCE_S).payload)
        join()
        return answers, pings.jobs()


def leave_the_fork_writing(parent, address, departure):
    with address.open() as store:
        queue = store.queue("jobs")
        queue.enqueue("parent")
        assert store.queue("idle").claim(timeout=0.01) is None
        theirs, ours = Pipe()

        def keep_writing():
            own_queue = inherited(queue)
            own_queue.enqueue("before")
            theirs.send("written")
            parent.receive()
            for number in range(100):
                own_queue.enqueue(number)
            parent.send("finished")

        fork(keep_writing)
        assert ours.poll(PATIENCE_S)
        if departure == "exits":
            os._exit(0)
    os._exit(0)


def fork_inside_a_transaction(parent, address, engine):
    with address.open() as store:
        queue = store.queue("jobs")

        def use_the_store():
            if engine == "sqlite":
                with pytest.raises(alkstore.Closed, match="fork"):
                    inherited(queue).enqueue("fork")
            else:
                inherited(queue).enqueue("fork")
            inherited(store).close()

        with store.transaction() as tx:
            queue.enqueue("before", tx=tx)
            fork(use_the_store)()
            wait_at_gate(parent)
            queue.enqueue("after", tx=tx)
        queue.enqueue("later")


def payloads(store):
    return [job.payload for job in store.queue("jobs").jobs(limit=1000)]


def test_both_sides_write_and_wake(address, children):
    assert children.run(rally_across_a_fork, address) == (list(range(20)), [])


@pytest.mark.parametrize("departure", ["closes", "exits"])
def test_the_fork_loses_nothing_when_its_parent_leaves(address, children, open_store, departure):
    child = children.start(leave_the_fork_writing, address, departure)
    assert child.wait() == 0, child.stderr
    # On SQLite a connection that believes it is the last one deletes the WAL as it closes.
    open_store().close()

    child.send("go on")

    assert child.receive() == "finished"
    assert payloads(open_store()) == ["parent", "before", *range(100)]


def test_a_fork_leaves_its_parents_transaction_alone(live_store, address, children, engine):
    from_the_fork = [] if engine == "sqlite" else ["fork"]
    child = children.start(fork_inside_a_transaction, address, engine)

    child.receive()
    assert payloads(live_store) == from_the_fork
    child.send()

    child.result()
    assert payloads(live_store) == ["before", *from_the_fork, "after", "later"]
