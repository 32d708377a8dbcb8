"""Listeners and locks that are in use when their process forks."""

import signal
from multiprocessing import Pipe

import pytest

import alkstore
from tests.faults.test_fork import inherited
from tests.support.processes import fork, wait_at_gate
from tests.support.waiting import PATIENCE_S

TTL_S = 1


def next_payload(listener):
    """A fork is a reconnect, so a listener may be told that it missed something."""
    while (wake := listener.recv(timeout=PATIENCE_S)).missed:
        pass
    return wake.payload


def rally_across_a_fork(parent, address):
    with address.open() as store, store.listen("pongs") as pongs:

        def answer():
            own_store = inherited(store)
            with own_store.listen("pings") as pings:
                own_store.notify("pongs", "ready")
                for _ in range(20):
                    own_store.notify("pongs", next_payload(pings))
            own_store.close()

        join = fork(answer)
        assert next_payload(pongs) == "ready"
        answers = []
        for number in range(20):
            store.notify("pings", number)
            answers.append(next_payload(pongs))
        join()
        return answers


def share_a_listener_with_a_fork(parent, address):
    with address.open() as store, store.listen("news") as news:
        theirs, ours = Pipe()

        def hear():
            own_news = inherited(news)
            # What was sent before the fork had its own connection is either delivered or owned up to.
            first = own_news.recv(timeout=PATIENCE_S)
            assert first.missed or first.payload == "first"
            theirs.send("listening")
            while next_payload(own_news) != "second":
                pass

        join = fork(hear)
        store.notify("news", "first")
        assert ours.poll(PATIENCE_S)
        store.notify("news", "second")
        join()
        return [next_payload(news), next_payload(news)]


def hold_a_lock_on_each_side(parent, address):
    with address.open() as store, store.lock("parent", ttl=TTL_S) as parents:

        def hold():
            own_store = inherited(store)
            assert own_store.try_lock("parent", 60) is None
            with own_store.lock("fork", ttl=TTL_S):
                wait_at_gate(parent)
            own_store.close()

        fork(hold)()
        wait_at_gate(parent)
        return parents.lost


def fork_as_the_renewer_wakes(parent, address):
    with address.open() as store:

        def hold():
            with store.lock("fork", ttl=TTL_S):
                wait_at_gate(parent)

        with store.lock("earlier"):  # Starts the renewer, so that the next lock has to wake it.
            pass
        with store.lock("parent", ttl=TTL_S):
            fork(hold)()


def die_holding_a_lock_beside_a_fork(parent, address):
    with address.open() as store, store.lock("parent", ttl=TTL_S):

        def outlive():
            with inherited(store).lock("fork", ttl=TTL_S):
                wait_at_gate(parent)
            parent.send("finished")

        fork(outlive)()


def test_both_sides_notify_and_listen(address, children):
    assert children.run(rally_across_a_fork, address) == list(range(20))


def test_an_inherited_listener_works_on_both_sides(address, children):
    assert children.run(share_a_listener_with_a_fork, address) == ["first", "second"]


def test_both_sides_keep_renewing_their_own_locks(address, children, live_store):
    child = children.start(hold_a_lock_on_each_side, address)
    child.receive()

    with pytest.raises(alkstore.Timeout), live_store.lock("fork", timeout=1.5 * TTL_S):
        pass
    assert live_store.try_lock("parent", 60) is None

    child.send()
    child.receive()
    assert live_store.try_lock("fork", 60)
    assert live_store.try_lock("parent", 60) is None, "closing the fork's store released its parent's lock"
    child.send()
    assert child.result() is False


def test_a_fork_made_just_after_taking_a_lock_renews_its_own(sync_address, children):
    with sync_address.open() as store:
        child = children.start(fork_as_the_renewer_wakes, sync_address)
        child.receive()

        with pytest.raises(alkstore.Timeout), store.lock("fork", timeout=1.5 * TTL_S):
            pass

        child.send()
        child.result()


def test_a_fork_does_not_renew_its_dead_parents_lock(sync_address, children):
    with sync_address.open() as store:
        child = children.start(die_holding_a_lock_beside_a_fork, sync_address)
        child.receive()

        child.signal(signal.SIGKILL)

        with store.lock("parent", timeout=PATIENCE_S):
            assert store.try_lock("fork", 60) is None
        child.send()
        assert child.receive() == "finished"
