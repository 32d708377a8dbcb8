"""The model test can fail: each of these mistakes in the SQL makes it."""

import os

import pytest

from alkstore_adapters.postgres import engine as postgres
from alkstore_adapters.sqlite import engine as sqlite

CLAIMS = "claim_fast claim_one_fast lock_ready lock_partition"
# The statements to break, the right text, and the wrong text. Where the engines' SQL differs, by engine.
BREAKS = {
    "order: lowest priority first": (CLAIMS, "priority DESC", "priority"),
    "order: run_at is ignored": (CLAIMS, "DESC, run_at, id", "DESC, id"),
    "order: newest first in a tie": (CLAIMS, "DESC, run_at, id", "DESC, run_at, id DESC"),
    "guard: a stale ack deletes": ("delete_claimed", "token = :token", "CAST(:token AS bigint) <> 0"),
    "guard: a stale ack keeps the job as done": ("set_done", "token = :token", "CAST(:token AS bigint) <> 0"),
    "guard: a stale heartbeat extends": ("set_lease", "token = :token", "token <> 0 AND CAST(:token AS bigint) <> 0"),
    "guard: cancel ignores the queue": ("lock_jobs", "queue = :queue", "CAST(:queue AS text) <> ''"),
    "guard: a stale holder frees a lock": ("release_lock", "token = :token", "CAST(:token AS bigint) <> 0"),
    "guard: a cancelled job frees its slot": ("slots_taken", "due_at > :at", "due_at < :at"),
    "boundary: a claim lapses late": ("lock_lapsed", "claim_expires_at <=", "claim_expires_at <"),
    "boundary: a job expires late": ("lock_expired", "expires_at <=", "expires_at <"),
    "boundary: a delay ends late": ("lock_due", "run_at <=", "run_at <"),
    "boundary: a reader sees an event twice": ("read_events", "place >", "place >="),
    "edit: a requeued job is still pruned": ("update_job", "= :delete_at", "= COALESCE(:delete_at, delete_at)"),
    "order key: the newest job goes first": ("firsts_of_sequences", "blocked, id", "blocked, id DESC"),
    "order key: a requeued job runs beside the holder": ("firsts_of_sequences", "blocked, id", "id"),
    "order key: a dead job halts nothing": ("firsts_of_sequences", "ORDER BY", "AND ended_at IS NULL ORDER BY"),
    "order key: skipped jobs count as halting": ("queue_stats", " AND halts IS TRUE", ""),
    "debounce: the first job takes the payload": ("lock_last_of_sequence", "blocked DESC, id DESC", "blocked, id"),
    "debounce: the old payload stays": ("replace_payload", "= :payload", "= COALESCE(payload, :payload)"),
    "fair key: a lap goes backwards": ("list_fair_keys", "ORDER BY number", "ORDER BY number DESC"),
    "fair key: weights are ignored": ("list_fair_keys", "SELECT fair_weight", "SELECT 1000"),
    "fair key: a key's newest job goes first": ("lock_ready_by_fair_key", "run_at, id", "run_at, id DESC"),
    "fair key: a delayed job loses its key": ("make_ready", "ELSE 'parked'", "ELSE 'ready'"),
    "retries: the wait is not exact": ("set_state", "CAST(:delay AS bigint)", "CAST(:delay AS bigint) + 1"),
    "steps: a stale worker records a result": ("record_result", "token = :token", "CAST(:token AS bigint) <> 0"),
    "steps: a stale worker records a wait": ("record_step", "token = :token", "CAST(:token AS bigint) <> 0"),
    "steps: attempts are not reset": ("set_attempts", "= :attempts", "= attempts + 0 * CAST(:attempts AS integer)"),
    "steps: a batch resets no attempts": ("set_attempts_of_locked", "= :attempts", "= attempts + 0 * :attempts"),
    "steps: a stale worker's batch is recorded": {
        "sqlite": ("record_results", "'$.token') =", "'$.token') <> 0 OR 0 ="),
        "postgres": ("record_results", " AND token = step.token", ""),
    },
    "steps: the end of a wait is not stored": ("record_step", "ended_at = excluded.ended_at, ", ""),
    "steps: they outlive their job": ("delete_steps", "WHERE", "WHERE number > 1 AND"),
    "steps: a requeue keeps the fatal one": ("mark_step_fatal", "TRUE", "FALSE"),
    "steps: a retry keeps the named one": ("forget_steps", "number >=", "number >"),
    "signals: the newest is read first": ("next_signal", "ORDER BY id", "ORDER BY id DESC"),
    "signals: any name will do": ("next_signal", "name = :name", "CAST(:name AS text) <> ''"),
    "signals: one is read twice": ("mark_signal_read", "id = :id", "id = :id AND key IS NOT NULL"),
    "signals: the key is not stored": ("insert_signal", "CAST(:key AS text), :payload", "NULL, :payload"),
    "signals: a retry loses one": ("unread_signals", "read_by >=", "read_by >"),
    "signals: a rejected one comes back": ("mark_signal_rejected", "= :rejected", "= read_by + :rejected"),
    "signals: they outlive their job": ("delete_signals", "WHERE", "WHERE read_by IS NOT NULL AND"),
    "children: a cancel leaves them": ("spawns_of_job", "kind = 'spawn'", "kind = 'none'"),
    "children: their outcomes are lost": ("outcomes_of_children", "WHERE", "WHERE failure IS NULL AND"),
    "children: their outcomes outlive the parent": ("delete_outcomes", "WHERE", "WHERE failure IS NULL AND"),
    "join: a dead child counts as live": ("are_jobs_live", "id + 0, ended_at IS NULL", "id + 0, phase <> 'done'"),
    "join: a dead child wakes no one": ("first_live_child", "ended_at IS NULL", "phase <> 'done'"),
    "join: it wakes before its last child ends": ("stop_awaiting", "child_id <", "child_id <="),
    "waking: a sleeper loses its place": ("lock_due", "waiting_for IS NOT NULL", "FALSE"),
    "waking: a signal wakes no one": ("waits_of_jobs", "IS NOT NULL", "NOT LIKE '%receive%'"),
    "waking: any delayed job counts as waiting": ("queue_stats", "count(waiting_for)", "count(*)"),
}
ALL = os.environ.get("ALKSTORE_VERIFY") == "1"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("mistake", BREAKS if ALL else list(BREAKS)[:1])
def test_the_model_test_fails(run_machine, database, monkeypatch, mistake):
    change = BREAKS[mistake]
    names, right, wrong = change[database.engine] if isinstance(change, dict) else change
    templates = {"sqlite": sqlite, "postgres": postgres}[database.engine].DIALECT.templates
    broken = [templates[name] for name in names.split() if name in templates]
    assert broken
    for template in broken:
        assert right in template.text
        monkeypatch.setitem(templates, template.name, template._replace(text=template.text.replace(right, wrong)))
    with pytest.raises(AssertionError, match=f"{database.engine} differs from the model"):
        run_machine([database], steps=200_000, shrink=False)  # it stops at the first difference
