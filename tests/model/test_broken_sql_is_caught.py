"""The model test can fail: each of these mistakes in the SQL makes it."""

import os

import pytest

from alkstore_adapters.common import catalog

BREAKS = {
    "order: lowest priority first": ("in_claim_order", "priority DESC", "priority"),
    "order: run_at is ignored": ("in_claim_order", "run_at, id", "id"),
    "order: newest first in a tie": ("in_claim_order", "run_at, id", "run_at, id DESC"),
    "guard: a stale ack deletes": ("delete_held", "token = :token", "CAST(:token AS bigint) <> 0"),
    "guard: a stale heartbeat extends": ("extend_held", "token = :token", "token <> 0 AND CAST(:token AS bigint) <> 0"),
    "guard: cancel ignores the queue": ("cancel", "queue = :queue", "CAST(:queue AS text) <> ''"),
    "guard: a stale holder frees a lock": ("release_lock", "token = :token", "CAST(:token AS bigint) <> 0"),
    "guard: a cancelled job frees its slot": (
        "slots_taken",
        "token <> 0 AND due_at > :at",
        "token <> 0 AND due_at < :at",
    ),
    "boundary: a claim lapses late": ("lock_lapsed", "claim_expires_at <=", "claim_expires_at <"),
    "boundary: a job expires late": ("lock_expired", "expires_at <=", "expires_at <"),
    "boundary: a delay ends late": ("lock_due", "run_at <=", "run_at <"),
    "boundary: a reader sees an event twice": ("read_events", "place >", "place >="),
}
ALL = os.environ.get("ALKSTORE_VERIFY") == "1"


@pytest.mark.parametrize("mistake", BREAKS if ALL else list(BREAKS)[:1])
def test_the_model_test_fails(run_machine, database, monkeypatch, mistake):
    entry, right, wrong = BREAKS[mistake]
    entries = catalog._entries("alkstore_adapters.common")
    assert right in entries[entry]
    monkeypatch.setitem(entries, entry, entries[entry].replace(right, wrong))
    with pytest.raises(AssertionError, match=f"{database.engine} differs from the model"):
        run_machine([database], steps=30_000, shrink=False)
