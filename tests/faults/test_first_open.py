"""Many processes find an empty database at the same moment."""

from tests.support.processes import release_together, wait_at_gate


def open_and_enqueue(parent, address, number):
    wait_at_gate(parent)
    with address.open() as store:
        return store.queue("jobs").enqueue(number)


def test_sixteen_processes_all_migrate_and_write(sync_address, children):
    addresses = [sync_address.using(api) for api in ("sync", "async") * 8]
    openers = [children.start(open_and_enqueue, address, number) for number, address in enumerate(addresses)]

    release_together(openers)

    enqueued = {opener.result(): number for number, opener in enumerate(openers)}
    with sync_address.open() as store:
        assert {job.id: job.payload for job in store.queue("jobs").jobs()} == enqueued
    assert len(enqueued) == 16
