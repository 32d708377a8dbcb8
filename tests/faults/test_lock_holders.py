"""Lock holders that contend, die, freeze, or block their event loop."""

import asyncio
import random
import time

import pytest

import alkstore
from tests.support.processes import release_together, wait_at_gate
from tests.support.waiting import PATIENCE_S, start_waiting, wait_until

SEED = 2718
APIS = ("sync", "async")
CONTENDERS = 8
TURNS_EACH = 40
TTL_S = 1


def take_turns(parent, address, contender, journal_path):
    chance = random.Random(SEED + contender)
    # Appends are atomic, so the journal's order is the order in which things happened.
    with address.open(busy_timeout_s=60) as store, journal_path.open("ab", buffering=0) as journal:

        def work(lock):
            journal.write(f"enter {contender} {lock.fence}\n".encode())
            time.sleep(chance.random() * 0.002)
            journal.write(f"leave {contender} {lock.fence}\n".encode())

        wait_at_gate(parent)
        for _ in range(TURNS_EACH):
            if chance.random() < 0.3 and (lock := store.try_lock("turn", 60)):
                work(lock)
                assert lock.release()
            else:
                with store.lock("turn", ttl=60, timeout=PATIENCE_S) as lock:
                    work(lock)
            time.sleep(chance.random() * 0.002)  # Lets another in.


def hold_until_told(parent, address):
    with address.open() as store, store.lock("leader", ttl=TTL_S) as lock:
        parent.send(lock.fence)
        parent.receive()


def hold_until_lost(parent, address):
    def hold():
        with store.lock("leader", ttl=TTL_S) as lock:
            parent.send(lock.fence)
            wait_until(lambda: lock.lost)

    with address.open() as store, pytest.raises(alkstore.LockLost):
        hold()


def hold_with_a_blocked_loop(parent, address):
    async def hold():
        async with await alkstore.aopen(address.url, **address.options) as store:  # noqa: SIM117
            async with store.lock("leader", ttl=TTL_S) as lock:
                parent.send(lock.fence)
                parent.receive()  # Not awaited: nothing else runs on this loop meanwhile.
                return lock.lost

    return asyncio.run(hold())


def test_contenders_never_overlap_and_the_fences_rise(sync_address, children, tmp_path):
    journal_path = tmp_path / "journal"
    contenders = [
        children.start(take_turns, sync_address.using(APIS[contender % 2]), contender, journal_path)
        for contender in range(CONTENDERS)
    ]

    release_together(contenders)
    for child in contenders:
        child.result()

    lines = [line.split() for line in journal_path.read_text().splitlines()]
    entries, exits = lines[::2], lines[1::2]
    assert len(entries) == CONTENDERS * TURNS_EACH
    assert exits == [["leave", contender, fence] for _, contender, fence in entries], "two holders overlapped"
    fences = [int(fence) for _, _, fence in entries]
    assert fences == sorted(set(fences))
    handovers = sum(entries[turn][1] != entries[turn - 1][1] for turn in range(1, len(entries)))
    print(f"{len(entries)} acquisitions, {handovers} handovers")


def test_a_killed_holders_lock_passes_to_a_waiter(address, children, live_store):
    def take():
        with live_store.lock("leader", timeout=PATIENCE_S) as lock:
            return lock.fence

    holder = children.start(hold_until_told, address)
    fence = holder.receive()
    waiter = start_waiting(take)

    holder.kill()

    assert waiter.result() > fence


def test_a_frozen_holder_learns_of_its_loss_and_leaves_its_successor_alone(address, children, live_store):
    holder = children.start(hold_until_lost, address)
    fence = holder.receive()

    holder.freeze()
    successor = wait_until(lambda: live_store.try_lock("leader", 60), interval=0.05)
    holder.thaw()

    holder.result()
    assert successor.fence > fence
    assert live_store.try_lock("leader", 60) is None
    assert successor.release()


def test_a_lock_stays_held_while_its_holders_event_loop_is_blocked(sync_address, children):
    with sync_address.open() as store:
        holder = children.start(hold_with_a_blocked_loop, sync_address)
        fence = holder.receive()

        with pytest.raises(alkstore.Timeout), store.lock("leader", timeout=2 * TTL_S):
            pass

        holder.send()
        assert holder.result() is False
        assert store.try_lock("leader", 60).fence > fence
