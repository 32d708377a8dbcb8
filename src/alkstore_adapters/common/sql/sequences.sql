-- Order keys and debounce keys. `sequence_key IS NOT NULL AND (…)` is `sequences.is_member`, the index's condition.

-- name: first_of_sequence (reads)
SELECT {job_columns_no_payload} FROM {@jobs} {by jobs_sequence}
WHERE queue = :queue AND sequence_key = :key AND (ended_at IS NULL OR (halts AND phase = 'dead'))
ORDER BY blocked, id LIMIT 1;

-- name: firsts_of_sequences (reads)
SELECT (
    SELECT CASE WHEN blocked AND ended_at IS NULL THEN id END FROM {@jobs} {by jobs_sequence}
    WHERE queue = :queue AND sequence_key = value AND (ended_at IS NULL OR (halts AND phase = 'dead'))
    ORDER BY blocked, id LIMIT 1
), value FROM {json_each}(:keys);

-- name: lock_members (locks)
SELECT id, sequence_key, phase, blocked, fair_key, run_at FROM {@jobs} WHERE id {in_ids} {skip_locked};

-- name: lock_last_of_sequence (locks)
-- The job is NULL if another transaction has locked it. Skipping to the one before it would be wrong.
-- A job that has used an attempt is left alone: a caller's open transaction would keep its worker from completing it.
SELECT (
    SELECT CAST({json_array}({job_columns_no_payload}) AS {raw}) FROM {@jobs} WHERE id = last_id {skip_locked}
) FROM (
    SELECT id AS last_id, attempts FROM {@jobs} {by jobs_sequence}
    WHERE queue = :queue AND sequence_key = :key AND (ended_at IS NULL OR (halts AND phase = 'dead'))
    ORDER BY blocked DESC, id DESC LIMIT 1
) AS last WHERE attempts = 0;

-- name: lock_jobs_skip_locked (locks)
SELECT {job_columns_no_payload} FROM {@jobs} WHERE id {in_ids} {skip_locked};

-- name: set_blocked (writes)
UPDATE {@jobs} SET phase = :phase, blocked = :blocked WHERE id {in_ids};

-- name: replace_payload (writes)
UPDATE {@jobs} SET payload = :payload WHERE id = :id;

-- name: page_of_sequences (reads)
SELECT queue, sequence_key, blocked AND ended_at IS NULL FROM {@jobs} {by jobs_sequence}
WHERE (queue, sequence_key) > (:queue, :key)
    AND sequence_key IS NOT NULL AND (ended_at IS NULL OR (halts AND phase = 'dead'))
ORDER BY queue, sequence_key, blocked, id LIMIT CAST(:n AS bigint);

-- name: halting_jobs (reads)
SELECT {job_columns_no_payload} FROM {@jobs} {by jobs_dead} WHERE queue = :queue AND phase = 'dead' AND halts IS TRUE
ORDER BY id LIMIT CAST(:n AS bigint);
