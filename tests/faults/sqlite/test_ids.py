"""Left to itself, SQLite gives the highest rowid out again once its row is gone."""

import pytest


@pytest.mark.parametrize("removal", ["ack", "cancel", "purge"])
def test_the_newest_jobs_id_does_not_return_after_a_reopen(open_store, removal):
    store = open_store()
    queue = store.queue("jobs")
    old_id = queue.enqueue("old")
    remove = {
        "ack": lambda: queue.claim().ack(),
        "cancel": lambda: queue.cancel(old_id),
        "purge": lambda: queue.purge("pending"),
    }
    assert remove[removal]()
    store.close()

    assert open_store().queue("jobs").enqueue("new") > old_id
