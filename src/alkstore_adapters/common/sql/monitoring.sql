-- The SQL behind the command line and the dashboard, which both engines run.

-- name: check_in
INSERT INTO {@workers} (id, started_at, seen_at, description) VALUES (:id, {now}, {now}, :description)
ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, description = excluded.description;

-- name: check_out
DELETE FROM {@workers} WHERE id = :id;

-- name: workers
SELECT id, started_at, seen_at, description FROM {@workers} ORDER BY id;

-- name: add_counts
INSERT INTO {@history} AS history (queue, minute, done, retried, dead) VALUES (:queue, :minute, :done, :retried, :dead)
ON CONFLICT (queue, minute) DO UPDATE
SET done = history.done + excluded.done, retried = history.retried + excluded.retried, dead = history.dead + excluded.dead;

-- name: history
SELECT minute, done, retried, dead FROM {@history} WHERE queue = :queue AND minute >= :since;

-- name: old_workers
{@workers} WHERE seen_at < {now} - CAST(:age AS bigint)

-- name: old_history
{@history} WHERE minute < {now} - CAST(:age AS bigint)

-- name: any_old
SELECT EXISTS (SELECT 1 FROM {old_variant});

-- name: forget_old
DELETE FROM {old_variant};

-- name: queue_of_job
SELECT queue FROM {@jobs} WHERE id = :id;

-- name: previews
SELECT {job_columns_previewed} FROM {variant_jobs} AND id > :after ORDER BY id {limit};

-- name: next_ready
SELECT substr(payload, 1, 2000) FROM {ready_jobs} {in_claim_order} {limit};

-- name: next_scheduled
SELECT substr(payload, 1, 2000), substr(last_error, 1, 100) FROM {scheduled_jobs} ORDER BY run_at {limit};

-- name: all_locks
SELECT name, fence, expires_at FROM {@locks} ORDER BY name {limit};

-- name: stream_names
SELECT name FROM {@streams} UNION SELECT stream FROM {@consumers} {and_staged_streams};

-- name: schema_revision
SELECT revision, oldest_usable FROM {@meta};
