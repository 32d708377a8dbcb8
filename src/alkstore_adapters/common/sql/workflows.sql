-- `children` holds the outcomes of a job's ended children, and `awaited` those that its join has yet to see end.

-- name: steps_of_job (reads)
SELECT {step_columns} FROM {@steps} WHERE job_id = :id ORDER BY number;

-- name: get_step (reads)
SELECT {step_columns} FROM {@steps} WHERE job_id = :id AND number = :number;

-- name: spawns_of_job (reads)
SELECT CAST({json_array}({step_columns}) AS {raw}) FROM {@steps} WHERE job_id = :id AND kind = 'spawn' ORDER BY number;

-- name: record_result (writes)
-- The row lock is the guard. A bare EXISTS would pass while another transaction rescues the job.
INSERT INTO {@steps} (job_id, number, name, occurrence, kind, started_at, ended_at, result)
SELECT id, :number, :name, :occurrence, :kind, {now} - CAST(:took AS bigint), {now}, :result
FROM {@jobs} WHERE id = :id AND token = :token {for_share}
ON CONFLICT (job_id, number) DO UPDATE SET kind = excluded.kind;

-- name: record_step (writes)
-- record_result, for any call. It is written again when a wait ends.
INSERT INTO {@steps} (job_id, number, name, occurrence, kind, started_at, ended_at, deadline, error_type, error, result)
SELECT id, :number, :name, :occurrence, :kind, COALESCE({now} - CAST(:took AS bigint), :started_at),
    CASE WHEN CAST(:took AS bigint) IS NULL THEN CAST(:ended_at AS bigint) ELSE {now} END,
    :deadline, :error_type, :error, :result
FROM {@jobs} WHERE id = :id AND token = :token {for_share}
ON CONFLICT (job_id, number) DO UPDATE
SET ended_at = excluded.ended_at, error_type = excluded.error_type, error = excluded.error, result = excluded.result;

-- name: set_attempts (writes)
UPDATE {@jobs} SET attempts = :attempts, is_workflow = TRUE WHERE id = :id AND token = :token;

-- name: lock_tokens (locks)
SELECT id, token FROM {@jobs} WHERE id {in_ids} {skip_locked};

-- name: set_attempts_of_locked (writes)
UPDATE {@jobs} SET attempts = :attempts, is_workflow = TRUE WHERE id {in_ids};

-- name: set_progress (writes)
UPDATE {@jobs} SET progress = :progress
WHERE id = (SELECT id FROM {@jobs} WHERE id = :id AND token = :token {skip_locked});

-- name: mark_step_fatal (writes)
UPDATE {@steps} SET is_fatal = TRUE WHERE job_id = :id AND number = :number;

-- name: forget_steps (writes)
DELETE FROM {@steps} WHERE job_id = :id AND (is_fatal OR number >= :first);

-- name: unread_signals (writes)
UPDATE {@signals} SET read_by = NULL WHERE job_id = :id AND read_by >= :first;

-- name: delete_steps (writes)
DELETE FROM {@steps} WHERE job_id {in_ids};

-- name: delete_signals (writes)
DELETE FROM {@signals} WHERE job_id {in_ids};

-- name: delete_outcomes (writes)
DELETE FROM {@children} WHERE parent_id {in_ids};

-- name: delete_awaited (writes)
DELETE FROM {@awaited} WHERE parent_id {in_ids};

-- name: next_owners (reads)
-- The recursion seeks from each job to the next in all three tables. DISTINCT would read every row.
WITH RECURSIVE found (owner, number) AS (
    SELECT CAST(:after AS bigint), 0
    UNION ALL
    SELECT (SELECT min(id) FROM (
        SELECT min(job_id) AS id FROM {@steps} WHERE job_id > owner
        UNION ALL SELECT min(job_id) FROM {@signals} WHERE job_id > owner
        UNION ALL SELECT min(parent_id) FROM {@children} WHERE parent_id > owner
    ) AS following), number + 1 FROM found WHERE owner IS NOT NULL AND number < :n
)
SELECT owner FROM found WHERE number > 0 AND owner IS NOT NULL;

-- name: queues_of_jobs (reads)
SELECT CAST({json_array}(id, queue) AS {raw}) FROM {@jobs} WHERE id {in_ids};

-- name: are_jobs_live (reads)
-- As a condition, `ended_at IS NULL` might draw the planner away from the primary key.
SELECT id + 0, ended_at IS NULL FROM {@jobs} WHERE id {in_ids};

-- name: waits_of_jobs (reads)
SELECT id, waiting_for FROM {@jobs} WHERE id {in_ids} AND waiting_for IS NOT NULL;

-- name: insert_signal (writes)
-- A unique index would make a sender wait for another's open transaction. next_signal passes over what gets by this.
INSERT INTO {@signals} (job_id, sent_at, name, key, payload) SELECT CAST(:id AS bigint), {now}, :name, CAST(:key AS text), :payload
WHERE NOT EXISTS (SELECT 1 FROM {@signals} WHERE job_id = CAST(:id AS bigint) AND key = CAST(:key AS text));

-- name: next_signal (reads)
SELECT id, sent_at, payload FROM {@signals} AS signal {by signals_unread}
WHERE job_id = :id AND name = :name AND read_by IS NULL AND (
    SELECT 1 FROM {@signals} WHERE job_id = signal.job_id AND key = signal.key AND read_by IS NOT NULL LIMIT 1
) IS NULL
ORDER BY id LIMIT 1;

-- name: mark_signal_read (writes)
UPDATE {@signals} SET read_by = :number WHERE id = :id;

-- name: mark_signal_rejected (writes)
UPDATE {@signals} SET read_by = :rejected WHERE job_id = :id AND read_by = :number;

-- name: outcomes_of_children (reads)
SELECT child_id, result, failure FROM {@children} WHERE parent_id = :id AND child_id BETWEEN :first AND :last;

-- name: await_children (writes)
INSERT INTO {@awaited} (parent_id, child_id) SELECT CAST(:id AS bigint), CAST(value AS bigint) FROM {json_each}(:ids);

-- name: first_live_child (reads)
-- The scalar subquery is one lookup for each child, up to the first live one. A join might read them all.
SELECT child_id FROM {@awaited}
WHERE parent_id = :id AND (SELECT ended_at IS NULL FROM {@jobs} WHERE id = child_id) ORDER BY child_id LIMIT 1;

-- name: stop_awaiting (writes)
DELETE FROM {@awaited} WHERE parent_id = :id AND child_id < :below;
