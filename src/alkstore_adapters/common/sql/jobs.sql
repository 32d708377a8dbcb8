-- Jobs, in the SQL that both engines run. `queries.py` explains the notation. These idioms recur in all of the files:
-- * Every index on jobs is partial, and a statement must repeat an index's condition to use it.
-- * A CAST of a parameter gives Postgres its type. In a LIMIT, it stops SQLite from planning again for each value.
-- * `id + 0` has no declared type, so the converters of a borrowed sqlite3 connection leave it alone.
-- * A job that a borrowed connection may read is one JSON array, which its converters and loaders leave alone.

-- name: read_clock (reads)
SELECT {now};

-- name: find_duplicate (reads)
SELECT CAST({json_array}({job_columns_no_payload}) AS {raw}) FROM {@jobs} {by jobs_unique}
WHERE queue = :queue AND unique_key = :key AND unique_key IS NOT NULL AND ended_at IS NULL;

-- name: lock_pending_duplicate (locks)
SELECT CAST({json_array}({job_columns_no_payload}) AS {raw}) FROM {@jobs} {by jobs_unique}
WHERE queue = :queue AND unique_key = :key AND unique_key IS NOT NULL AND ended_at IS NULL AND token = 0 {for_update};

-- name: share_pending_duplicate (locks)
SELECT CAST({json_array}({job_columns_no_payload}) AS {raw}) FROM {@jobs} {by jobs_unique}
WHERE queue = :queue AND unique_key = :key AND unique_key IS NOT NULL AND ended_at IS NULL AND token = 0 {for_share};

-- name: queue_snapshot (reads)
-- The fields of `QueueSnapshot`, in order.
SELECT {now},
    EXISTS (SELECT 1 FROM {@jobs} {by jobs_ready} WHERE queue = :queue AND phase = 'ready'),
    (SELECT run_at FROM {@jobs} {by jobs_scheduled} WHERE queue = :queue AND phase = 'scheduled' ORDER BY 1 LIMIT 1),
    (SELECT claim_expires_at FROM {@jobs} {by jobs_processing}
        WHERE queue = :queue AND phase = 'processing' ORDER BY 1 LIMIT 1),
    (SELECT expires_at FROM {@jobs} {by jobs_expiring}
        WHERE queue = :queue AND expires_at IS NOT NULL AND token = 0 AND ended_at IS NULL ORDER BY 1 LIMIT 1),
    (SELECT due_at FROM {@vacancies} {by vacancies_due} WHERE queue = :queue ORDER BY 1 LIMIT 1),
    EXISTS (SELECT 1 FROM {@jobs} {by jobs_keyed} WHERE queue = :queue AND concurrency_key IS NOT NULL
        AND ended_at IS NULL AND phase = (SELECT 'ready')),  -- the subquery hides jobs_ready from the planner
    (SELECT {greatest}(fair.priority, COALESCE((SELECT priority FROM {@jobs} {by jobs_ready}
            WHERE queue = :queue AND phase = 'ready' ORDER BY 1 DESC LIMIT 1), fair.priority))
        FROM {@jobs} AS fair {by jobs_fair} WHERE queue = :queue AND fair_key IS NOT NULL AND phase = 'parked'
            AND blocked IS NOT TRUE ORDER BY priority DESC LIMIT 1),
    paused, rate_limit, rate_per, rate_burst, paid_at, remainder
FROM (SELECT 1) AS one LEFT JOIN {@gates} ON queue = :queue;

-- name: claim_locked (writes)
UPDATE {@jobs}
SET phase = 'processing', attempts = attempts + 1, token = :token, worker_id = :worker_id,
    claimed_at = CAST(:at AS bigint), claim_expires_at = CAST(:at AS bigint) + visibility_timeout
WHERE id {in_ids} RETURNING {job_columns};

-- name: claimed_under_token (reads)
SELECT {job_columns} FROM {@jobs} {by jobs_processing} WHERE queue = :queue AND phase = 'processing' AND token = :token;

-- name: set_state (writes)
-- `SetState.apply`, in SQL.
-- A claim is found by id and token alone. Naming the phase would let the planner choose a partial index.
UPDATE {@jobs} SET
    phase = :phase, attempts = :attempts, result = :result, token = 0, claim_expires_at = NULL,
    run_at = COALESCE({now} + CAST(:delay AS bigint), run_at),
    last_error = COALESCE(:error, last_error), reason = :reason, error_type = :error_type,
    history = COALESCE(:history, history), waiting_for = :waiting_for, progress = COALESCE(:progress, progress),
    delete_at = {now} + CAST(:keep_for AS bigint),
    ended_at = CASE WHEN CAST(:ends AS integer) = 1 THEN {now} END,
    claimed_at = CASE WHEN CAST(:ends AS integer) = 1 THEN claimed_at END,
    worker_id = CASE WHEN CAST(:ends AS integer) = 1 THEN worker_id END
WHERE id = :id AND token = :token;

-- name: set_done (writes)
-- set_state, for an ack.
UPDATE {@jobs} SET phase = 'done', token = 0, claim_expires_at = NULL, reason = NULL,
    ended_at = {now}, delete_at = {now} + done_retention, result = :result
WHERE id = :id AND token = :token;

-- name: set_lease (writes)
UPDATE {@jobs} SET claim_expires_at = {now} + CAST(:lease AS bigint) WHERE id = :id AND token = :token;

-- name: current_tokens (reads)
SELECT id, token FROM {@jobs} WHERE id {in_ids};

-- name: overdue_queues (reads)
SELECT queue FROM {@jobs} {by jobs_processing} WHERE phase = 'processing' AND claim_expires_at <= {now}
UNION SELECT queue FROM {@jobs} {by jobs_expiring} WHERE expires_at <= {now} AND token = 0 AND ended_at IS NULL;

-- name: lock_lapsed (locks)
SELECT {job_columns_no_payload} FROM {@jobs} {by jobs_processing}
WHERE queue = :queue AND phase = 'processing' AND claim_expires_at <= {now}
ORDER BY claim_expires_at LIMIT CAST(:n AS bigint) {skip_locked};

-- name: lock_expired (locks)
SELECT {job_columns_no_payload} FROM {@jobs} {by jobs_expiring}
WHERE queue = :queue AND expires_at <= {now} AND token = 0 AND ended_at IS NULL
ORDER BY expires_at LIMIT CAST(:n AS bigint) {skip_locked};

-- name: lock_due (locks)
SELECT id, waiting_for IS NOT NULL FROM {@jobs} {by jobs_scheduled}
WHERE queue = :queue AND phase = 'scheduled' AND run_at <= {now} AND (expires_at IS NULL OR expires_at > {now})
ORDER BY run_at, id LIMIT CAST(:n AS bigint) {skip_locked};

-- name: make_ready (writes)
-- `pending_phase`, for jobs that are due and wait for nothing.
UPDATE {@jobs} SET phase = CASE WHEN fair_key IS NULL THEN 'ready' ELSE 'parked' END, blocked = FALSE WHERE id {in_ids};

-- name: any_past_retention (reads)
SELECT EXISTS (SELECT 1 FROM {@jobs} {by jobs_retained} WHERE delete_at <= {now});

-- name: lock_past_retention (locks)
SELECT id FROM {@jobs} {by jobs_retained} WHERE delete_at <= {now}
ORDER BY delete_at LIMIT CAST(:n AS bigint) {skip_locked};

-- name: next_to_examine (reads)
-- An index of the jobs that have no source would cost every other job a little, so this reads on from a stored id.
-- It looks for such a job among the next :skip ids. From there it takes a job at a time, until it has :n jobs or :bytes of
-- payload. If it finds none, it returns only the last job that it passed. The last column says that a job is the newest.
WITH RECURSIVE next_job (first_id) AS (
    SELECT min(id) FROM {@jobs} WHERE id > (SELECT COALESCE(examined_through, 0) FROM {@meta})
), batch (last_id, taken, bytes, found) AS (
    SELECT id, 1, CAST(CASE WHEN source IS NULL THEN {payload_bytes} ELSE 0 END AS bigint), source IS NULL FROM {@jobs}
    WHERE id = (
        SELECT COALESCE(
            (SELECT id FROM {@jobs} WHERE id BETWEEN first_id AND first_id + CAST(:skip AS bigint) AND source IS NULL
                ORDER BY id LIMIT 1),
            (SELECT max(id) FROM {@jobs} WHERE id <= first_id + CAST(:skip AS bigint))
        ) FROM next_job)
    UNION ALL
    SELECT id, taken + 1, bytes + CASE WHEN source IS NULL THEN {payload_bytes} ELSE 0 END, found
    FROM batch JOIN {@jobs} ON id = (SELECT id FROM {@jobs} WHERE id > last_id ORDER BY id LIMIT 1)
    WHERE found AND taken < CAST(:n AS bigint) AND bytes < CAST(:bytes AS bigint)
)
SELECT last_id, (SELECT payload FROM {@jobs} WHERE id = last_id AND source IS NULL), last_id = (SELECT max(id) FROM {@jobs})
FROM batch;

-- name: lock_unexamined (locks)
SELECT id FROM {@jobs} WHERE id {in_ids} AND source IS NULL {skip_locked};

-- name: set_task (writes)
UPDATE {@jobs} SET source = '1.0', task = :task WHERE id {in_ids};

-- name: set_examined_through (writes)
UPDATE {@meta} SET examined_through = :id WHERE COALESCE(examined_through, 0) < :id;

-- name: get_job (reads)
SELECT CAST({json_array}({job_columns}) AS {raw}) FROM {@jobs} WHERE id = :id AND queue = :queue;

-- name: page_of_all (reads)
SELECT {job_columns_cut} FROM {@jobs} WHERE queue = :queue AND id > :after ORDER BY id LIMIT CAST(:n AS bigint);

-- name: page_of_pending (reads)
-- `ids_in_state` has found the ids.
SELECT {job_columns_cut} FROM {@jobs} WHERE id {in_ids} AND phase IN ('ready', 'scheduled', 'parked') ORDER BY id;

-- name: page_of_processing (reads)
-- The `+ 0` keeps Postgres from walking the primary key, past every done job, to avoid a sort.
SELECT {job_columns_cut} FROM {@jobs} {by jobs_processing}
WHERE queue = :queue AND phase = 'processing' AND id + 0 > :after ORDER BY id + 0 LIMIT CAST(:n AS bigint);

-- name: page_of_dead (reads)
SELECT {job_columns_cut} FROM {@jobs} {by jobs_dead}
WHERE queue = :queue AND phase = 'dead' AND id > :after ORDER BY id LIMIT CAST(:n AS bigint);

-- name: last_job_id (reads)
SELECT COALESCE(max(id), 0) FROM {@jobs};

-- name: lock_jobs (locks)
-- The WHERE matches no partial index, so the planner uses the primary key.
SELECT CAST({json_array}({job_columns_no_payload}) AS {raw}) FROM {@jobs}
WHERE id {in_ids} AND queue = :queue ORDER BY id {for_update};

-- name: update_job (writes)
UPDATE {@jobs} SET {job_assignments}, delete_at = :delete_at WHERE id = :id;

-- name: delete_jobs (writes)
DELETE FROM {@jobs} WHERE id {in_ids};
