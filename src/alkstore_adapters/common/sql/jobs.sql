-- The queue's SQL that both engines run. Casts are for Postgres, which must know a NULL parameter's type.

-- name: read_clock
SELECT {now};

-- name: limit
-- Without the cast, newer SQLite prepares the statement again for each binding.
LIMIT CAST(:n AS bigint)


-- The conditions of the partial indexes, which a query must repeat to use them

-- name: in_ready_index
phase = 'ready'

-- name: in_scheduled_index
phase = 'scheduled'

-- name: in_processing_index
phase = 'processing'

-- name: in_done_index
phase = 'done'

-- name: in_dead_index
phase = 'dead'

-- name: in_keyed_index
concurrency_key IS NOT NULL AND ended_at IS NULL


-- Adding jobs

-- name: inline_now
{now}

-- name: hoisted_now
-- Worked out once for the statement, and not for each of its rows.
(SELECT {now})

-- name: due
COALESCE({variant_now} + CAST(:due_in AS bigint), CAST(:due_at AS bigint))

-- name: drafted_columns
queue, phase, run_at, first_run_at, created_at, expires_at, priority,
max_attempts, visibility_timeout, backoff_base, dead_retention, done_retention,
unique_key, concurrency_key, concurrency_limit, scheduled_for

-- name: drafted
:queue, CASE WHEN {due} <= {variant_now} THEN 'ready' ELSE 'scheduled' END, {due}, {due}, {variant_now},
{variant_now} + CAST(:expires_in AS bigint), :priority,
:max_attempts, :visibility_timeout, :backoff_base, :dead_retention, :done_retention,
:unique_key, :concurrency_key, :concurrency_limit, :scheduled_for

-- name: insert_job
-- An expression has no declared type, so a borrowed connection's converters leave it alone.
{insert_one} RETURNING id + 0;


-- Claiming

-- name: ready_jobs
{@jobs} {by jobs_ready} WHERE queue = :queue AND {in_ready_index}

-- name: scheduled_jobs
{@jobs} {by jobs_scheduled} WHERE queue = :queue AND {in_scheduled_index}

-- name: processing_jobs
{@jobs} {by jobs_processing} WHERE queue = :queue AND {in_processing_index}

-- name: can_expire
expires_at IS NOT NULL AND token = 0 AND ended_at IS NULL

-- name: expiring_jobs
{@jobs} {by jobs_expiring} WHERE queue = :queue AND {can_expire}

-- name: keyed_jobs
{@jobs} {by jobs_keyed} WHERE queue = :queue AND {in_keyed_index}

-- name: in_claim_order
ORDER BY priority DESC, run_at, id

-- name: any_keyed_ready
EXISTS (SELECT 1 FROM {keyed_jobs} AND phase = (SELECT 'ready'))

-- name: outlook
SELECT {now},
    EXISTS (SELECT 1 FROM {ready_jobs}),
    (SELECT run_at FROM {scheduled_jobs} ORDER BY run_at LIMIT 1),
    (SELECT claim_expires_at FROM {processing_jobs} ORDER BY claim_expires_at LIMIT 1),
    (SELECT expires_at FROM {expiring_jobs} ORDER BY expires_at LIMIT 1),
    (SELECT due_at FROM {queue_vacancies} ORDER BY due_at LIMIT 1),
    {any_keyed_ready},
    {gate_columns}
FROM (SELECT 1) AS one LEFT JOIN {@gates} ON queue = :queue;

-- name: unhindered
NOT EXISTS (SELECT 1 FROM {scheduled_jobs} AND run_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {processing_jobs} AND claim_expires_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {expiring_jobs} AND expires_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {queue_vacancies} AND due_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {@gates} WHERE queue = :queue)
AND NOT {any_keyed_ready}

-- name: wanted
COALESCE(last_error <> :unless_error, TRUE)

-- name: claiming
phase = 'processing', attempts = attempts + 1, token = :token, worker_id = :worker_id

-- name: take_one_unhindered
-- A scalar subquery needs no list, and so no temporary table.
UPDATE {@jobs}
SET {claiming}, claimed_at = {now}, claim_expires_at = {now} + visibility_timeout
WHERE {unhindered} AND id = (SELECT id FROM {ready_jobs} AND {wanted} {in_claim_order} LIMIT 1 {skip_locked})
RETURNING {job_columns};

-- name: lock_ready
SELECT id, concurrency_key, concurrency_limit FROM {ready_jobs}
AND {wanted} AND (expires_at IS NULL OR expires_at > :at)
AND (concurrency_key IS NULL OR concurrency_limit || '/' || concurrency_key NOT IN (SELECT value FROM {each_key}))
{in_claim_order} {limit} {skip_locked};

-- name: take
UPDATE {@jobs}
SET {claiming}, claimed_at = CAST(:at AS bigint), claim_expires_at = CAST(:at AS bigint) + visibility_timeout
WHERE id {in_ids}
RETURNING {job_columns};

-- name: held_under
SELECT {job_columns} FROM {processing_jobs} AND token = :token;


-- Settling. By primary key and token alone: naming the phase would tempt the planner into a partial index.

-- name: delete_held
DELETE FROM {@jobs} WHERE id = :id AND token = :token;

-- name: move_held
UPDATE {@jobs} SET
    phase = :phase,
    attempts = :attempts,
    run_at = COALESCE({now} + CAST(:delay AS bigint), run_at),
    last_error = COALESCE(:error, last_error),
    result = :result,
    ended_at = CASE WHEN {ends} THEN {now} END,
    delete_at = {now} + CAST(:keep_for AS bigint),
    claimed_at = CASE WHEN {ends} THEN claimed_at END,
    worker_id = CASE WHEN {ends} THEN worker_id END,
    claim_expires_at = NULL,
    token = 0
WHERE id = :id AND token = :token;

-- name: ends
CAST(:phase AS text) IN ('done', 'dead')

-- name: extend_held
UPDATE {@jobs} SET claim_expires_at = {now} + CAST(:lease AS bigint) WHERE id = :id AND token = :token;

-- name: holds
SELECT id, token FROM {@jobs} WHERE id {in_ids};


-- Upkeep

-- name: overdue_queues
SELECT queue FROM {@jobs} {by jobs_processing} WHERE phase = 'processing' AND claim_expires_at <= {now}
UNION
SELECT queue FROM {@jobs} {by jobs_expiring} WHERE {can_expire} AND expires_at <= {now};

-- name: lock_lapsed
SELECT {job_columns_unloaded} FROM {processing_jobs} AND claim_expires_at <= {now}
ORDER BY claim_expires_at {limit} {skip_locked};

-- name: lock_expired
SELECT {job_columns_unloaded} FROM {expiring_jobs} AND expires_at <= {now}
ORDER BY expires_at {limit} {skip_locked};

-- name: lock_due
SELECT id FROM {scheduled_jobs} AND run_at <= {now} AND (expires_at IS NULL OR expires_at > {now})
ORDER BY run_at, id {limit} {skip_locked};

-- name: make_ready
UPDATE {@jobs} SET phase = 'ready' WHERE id {in_ids};

-- name: past_retention
{@jobs} {by jobs_retained} WHERE delete_at <= {now}

-- name: any_past_retention
SELECT EXISTS (SELECT 1 FROM {past_retention});

-- name: lock_past_retention
SELECT id FROM {past_retention} ORDER BY delete_at {limit} {skip_locked};

-- name: delete_jobs
DELETE FROM {@jobs} WHERE id {in_ids};


-- Looking

-- name: done_jobs
{@jobs} {by jobs_done} WHERE queue = :queue AND {in_done_index}

-- name: dead_jobs
{@jobs} {by jobs_dead} WHERE queue = :queue AND {in_dead_index}

-- name: pending_jobs
{@jobs} WHERE queue = :queue AND {is_pending}

-- name: any_jobs
{@jobs} WHERE queue = :queue

-- name: get_job
SELECT {job_as_json} FROM {@jobs} WHERE id = :id AND queue = :queue;

-- name: page
SELECT {job_columns} FROM {variant_jobs} AND id > :after ORDER BY id {limit};

-- name: page_of_ids
SELECT id FROM {variant_jobs} AND id > :after ORDER BY id {limit};

-- name: stats
SELECT 'ready', count(*), {now} - min(run_at) FROM {ready_jobs}
UNION ALL SELECT 'ready', count(*), {now} - min(run_at) FROM {keyed_jobs} AND phase = 'parked'
UNION ALL SELECT 'ready', count(*), {now} - min(run_at) FROM {scheduled_jobs} AND run_at <= {now}
UNION ALL SELECT 'scheduled', count(*), NULL FROM {scheduled_jobs} AND run_at > {now}
UNION ALL SELECT 'processing', count(*), NULL FROM {processing_jobs}
UNION ALL SELECT 'done', count(*), NULL FROM {done_jobs}
UNION ALL SELECT 'dead', count(*), NULL FROM {dead_jobs};

-- name: queue_names
-- Hops from one name to the next, without reading the jobs between.
WITH RECURSIVE names (name) AS (
    SELECT (SELECT min(queue) FROM {@jobs} {by jobs_variant} WHERE {in_variant_index})
    UNION ALL
    SELECT (SELECT min(queue) FROM {@jobs} {by jobs_variant} WHERE {in_variant_index} AND queue > name)
    FROM names WHERE name IS NOT NULL
)
SELECT name FROM names WHERE name IS NOT NULL;

-- name: gated_queues
SELECT queue FROM {@gates};


-- Administration

-- name: is_pending
phase IN ('ready', 'scheduled', 'parked')

-- name: lock_jobs
SELECT {unloaded_job_as_json} FROM {@jobs} WHERE id {in_ids} AND queue || '' = :queue ORDER BY id {for_update};

-- name: update_job
UPDATE {@jobs} SET {job_assignments}, delete_at = :delete_at WHERE id = :id;

-- name: wipe
DELETE FROM {@variant};

-- name: last_job_id
SELECT COALESCE(max(id), 0) FROM {@jobs};
