"""Very many listeners, and one that never reads."""

import asyncio
import gc
import threading
import tracemalloc

import alkstore
from tests.support.processes import wait_at_gate
from tests.support.waiting import PATIENCE_S

LISTENERS = 1000
CHANNELS = 50
WATCHERS = ("alkstore-watcher", "alkstore-listener")
# Room for an executor's threads, and far from one for each listener.
FEW_THREADS = 20
BUFFERED_WAKES = 1024
BATCH = 500
FLOOD = 16 * BATCH
PADDING = "x" * 2000


def thread_names():
    return [thread.name for thread in threading.enumerate()]


def listen_many_times(parent, address):
    with address.open() as store:
        listeners = [store.listen(f"channel {number % CHANNELS}") for number in range(LISTENERS)]
        wait_at_gate(parent)
        return [listener.recv(timeout=PATIENCE_S).payload for listener in listeners], thread_names()


def wait_in_many_tasks(parent, address):
    async def wait():
        async with await alkstore.aopen(address.url, **address.options) as store:
            listeners = [await store.listen(f"channel {number % CHANNELS}") for number in range(LISTENERS)]
            wakes = asyncio.gather(*(listener.recv(timeout=PATIENCE_S) for listener in listeners))
            await asyncio.to_thread(wait_at_gate, parent)
            return [wake.payload for wake in await wakes], thread_names()

    return asyncio.run(wait())


def neglect_a_listener(parent, address):
    with address.open() as store, store.listen("flood") as neglected, store.listen("progress") as progress:
        tracemalloc.start()
        parent.send()
        for _ in range(FLOOD // BATCH):
            assert progress.recv(timeout=PATIENCE_S)
            parent.send()
        gc.collect()
        held_bytes, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        wakes = list(iter(lambda: neglected.recv(timeout=0), None))
        return held_bytes, [None if wake.missed else wake.payload[0] for wake in wakes]


def test_1000_listeners_share_one_watcher_and_have_no_thread_each(address, children, live_store):
    child = children.start(listen_many_times if address.api == "sync" else wait_in_many_tasks, address)
    child.receive()

    for number in range(CHANNELS):
        live_store.notify(f"channel {number}", number)
    child.send()

    payloads, threads = child.result()
    assert payloads == [number % CHANNELS for number in range(LISTENERS)]
    assert sum(name in WATCHERS for name in threads) == 1
    assert len(threads) < FEW_THREADS
    print(f"{LISTENERS} listeners, {len(threads)} threads in the process")


def test_a_listener_that_never_reads_holds_bounded_memory_and_stops_no_producer(sync_address, children):
    with sync_address.open() as store:
        child = children.start(neglect_a_listener, sync_address)
        child.receive()

        for first in range(0, FLOOD, BATCH):
            with store.transaction() as tx:
                for number in range(first, first + BATCH):
                    store.notify("flood", [number, PADDING], tx=tx)
                store.notify("progress", first, tx=tx)
            child.receive()

    held_bytes, numbers = child.result()
    assert held_bytes < 3 * BUFFERED_WAKES * len(PADDING) < FLOOD * len(PADDING) / 2
    assert numbers == [None, *range(FLOOD - BUFFERED_WAKES, FLOOD)]
