-- name: insert_plain_job (inserts)
INSERT INTO {@jobs} (phase, run_at, first_run_at, created_at, {required_columns}, payload)
VALUES ('ready', {now}, {now}, {now}, {required_values}, :payload) RETURNING id;

-- name: insert_job (inserts)
INSERT INTO {@jobs} (phase, run_at, first_run_at, created_at, expires_at, {copied_columns}, payload)
SELECT CASE WHEN due <= now THEN :phase_if_due ELSE :phase_if_later END, due, due, now, now + CAST(:expires_in AS bigint),
    {copied_values}, :payload
FROM (SELECT {now} AS now, {now} * CAST(:from_now AS bigint) + CAST(:due AS bigint) AS due) AS clock
ON CONFLICT (queue, unique_key) WHERE unique_key IS NOT NULL AND ended_at IS NULL DO NOTHING RETURNING id;

-- name: insert_jobs (writes)
-- Each subquery of `clock` runs once, and not for each row. Payloads have no line breaks, so one separates them.
WITH clock AS (SELECT {now} AS now, {now} * CAST(:from_now AS bigint) + CAST(:due AS bigint) AS due)
INSERT INTO {@jobs} (phase, run_at, first_run_at, created_at, expires_at, {copied_columns}, payload)
SELECT (SELECT CASE WHEN due <= now THEN :phase_if_due ELSE :phase_if_later END FROM clock),
    (SELECT due FROM clock), (SELECT due FROM clock), (SELECT now FROM clock),
    (SELECT now + CAST(:expires_in AS bigint) FROM clock), {copied_values}, payload
FROM unnest(string_to_array(:payloads, chr(10))) WITH ORDINALITY AS given (payload, number) ORDER BY number
RETURNING id;

-- name: claim_fast (writes)
-- ARRAY(…) is computed once. With IN or a join, the planner may run the locking subquery twice, or scan the table.
-- The ctid saves a second index lookup. It misses a row that changed during the statement, as if that were locked.
-- In a subquery the time is computed once, and not for each row.
UPDATE {@jobs}
SET phase = 'processing', attempts = attempts + 1, token = :token, worker_id = :worker_id,
    claimed_at = (SELECT {now}), claim_expires_at = (SELECT {now}) + visibility_timeout
WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM {@jobs} WHERE queue = :queue AND phase = 'ready' AND COALESCE(reason <> :unless_reason, TRUE)
    -- The rest is `not QueueSnapshot.needs_slow_path()`.
    AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND phase = 'scheduled' AND run_at <= {now})
    AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND phase = 'processing' AND claim_expires_at <= {now})
    AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND expires_at <= {now} AND token = 0 AND ended_at IS NULL)
    AND NOT EXISTS (SELECT FROM {@vacancies} WHERE queue = :queue AND due_at <= {now})
    AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND fair_key IS NOT NULL AND phase = 'parked'
        AND blocked IS NOT TRUE)
    AND NOT EXISTS (SELECT FROM {@gates} WHERE queue = :queue)
    AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND concurrency_key IS NOT NULL AND ended_at IS NULL
        AND phase = (SELECT 'ready'))  -- the subquery hides jobs_ready from the planner, which leaves jobs_keyed
    ORDER BY priority DESC, run_at, id LIMIT CAST(:n AS bigint) FOR UPDATE SKIP LOCKED
))
RETURNING {usual_columns}, CASE WHEN NOT ROW({rare_columns}) IS NULL
    THEN CAST(json_build_array({rare_columns}) AS text) END;

-- name: lock_ready (locks)
SELECT id, concurrency_key, concurrency_limit FROM {@jobs}
WHERE queue = :queue AND phase = 'ready' AND COALESCE(reason <> :unless_reason, TRUE)
    AND priority >= :priority AND (expires_at IS NULL OR expires_at > :at)
    AND (concurrency_key IS NULL OR (concurrency_key, concurrency_limit) NOT IN (
        SELECT * FROM json_to_recordset(CAST(:excluded AS json)) AS excluded (key text, "limit" integer)))
ORDER BY priority DESC, run_at, id LIMIT CAST(:n AS bigint) FOR UPDATE SKIP LOCKED;

-- name: delete_claimed (writes)
DELETE FROM {@jobs} WHERE id = :id AND token = :token RETURNING {results_are_awaited};

-- name: delete_claimed_batch (writes)
-- ARRAY(…) and the ctid are as in claim_fast.
DELETE FROM {@jobs}
WHERE ctid = ANY (ARRAY(SELECT ctid FROM {@jobs} WHERE id {in_ids} AND token = :token FOR UPDATE SKIP LOCKED))
RETURNING id, token, (SELECT {results_are_awaited});

-- name: set_done_batch (writes)
UPDATE {@jobs} SET phase = 'done', token = 0, claim_expires_at = NULL, reason = NULL,
    ended_at = (SELECT {now}), delete_at = (SELECT {now}) + done_retention, result = NULL
WHERE ctid = ANY (ARRAY(SELECT ctid FROM {@jobs} WHERE id {in_ids} AND token = :token FOR UPDATE SKIP LOCKED))
RETURNING id, CAST(:token AS bigint);

-- name: complete_batch (writes)
-- :batch is {id: {token: command}}, where a command is null to delete, or else the parameters of set_state.
-- Each row looks its command up. A join to the batch might be planned as a scan of the whole table.
WITH held AS MATERIALIZED (
    SELECT id, token, CAST(:batch AS jsonb) -> id::text -> token::text = 'null' AS deletes FROM {@jobs}
    WHERE id {in_ids} AND CAST(:batch AS jsonb) -> id::text ? token::text FOR UPDATE SKIP LOCKED
), deleted AS (
    DELETE FROM {@jobs} WHERE id = ANY (ARRAY(SELECT id FROM held WHERE deletes))
), updated AS (
    UPDATE {@jobs} AS job SET (
        phase, attempts, result, reason, error_type, waiting_for, history, progress,
        run_at, last_error, delete_at, ended_at, claimed_at, worker_id
    ) = (
        SELECT phase, attempts, result, reason, error_type, waiting_for,
            COALESCE(command.history, job.history), COALESCE(command.progress, job.progress),
            COALESCE({now} + delay, run_at), COALESCE(error, last_error), {now} + keep_for,
            CASE WHEN ends THEN {now} END, CASE WHEN ends THEN claimed_at END, CASE WHEN ends THEN worker_id END
        FROM jsonb_to_record(CAST(:batch AS jsonb) -> id::text -> token::text)
            AS command (phase text, attempts integer, result text, reason text, error_type text, history text,
                waiting_for text, progress text, delay bigint, error text, keep_for bigint, ends boolean)
    ), token = 0, claim_expires_at = NULL
    WHERE id = ANY (ARRAY(SELECT id FROM held WHERE NOT deletes))
)
SELECT id, token, CASE WHEN deletes THEN (SELECT {results_are_awaited}) ELSE 0 END FROM held;

-- name: ack_and_claim (writes)
-- Acks, and then claim_fast, word for word. :acks is {token: an array of ids}. :kept is {"id token": result} for the
-- jobs that become done, and the others are deleted. One more row, with no job, lists the acks that were written,
-- unless all :acked were, and says whether results are awaited.
WITH held AS MATERIALIZED (
    SELECT job.* FROM json_each_text(CAST(:acks AS json)) AS acks (token, ids), LATERAL (
        SELECT ctid AS address, id, token,
            -- The first test spares building the key when no job is kept.
            CAST(:kept AS jsonb) <> '{}' AND CAST(:kept AS jsonb) ? (id || ' ' || token) AS is_kept
        FROM {@jobs} WHERE id = ANY (CAST(acks.ids AS bigint[])) AND token = (SELECT CAST(acks.token AS bigint))
        FOR UPDATE SKIP LOCKED
    ) AS job
), deleted AS (
    DELETE FROM {@jobs} WHERE ctid = ANY (ARRAY(SELECT address FROM held WHERE NOT is_kept))
), done AS (
    UPDATE {@jobs} SET phase = 'done', token = 0, claim_expires_at = NULL, reason = NULL,
        ended_at = (SELECT {now}), delete_at = (SELECT {now}) + done_retention,
        result = CAST(:kept AS jsonb) ->> (id || ' ' || token)
    WHERE ctid = ANY (ARRAY(SELECT address FROM held WHERE is_kept))
), claimed AS (
    UPDATE {@jobs}
    SET phase = 'processing', attempts = attempts + 1, token = :token, worker_id = :worker_id,
        claimed_at = (SELECT {now}), claim_expires_at = (SELECT {now}) + visibility_timeout
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM {@jobs} WHERE queue = :queue AND phase = 'ready' AND COALESCE(reason <> :unless_reason, TRUE)
        AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND phase = 'scheduled' AND run_at <= {now})
        AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND phase = 'processing' AND claim_expires_at <= {now})
        AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND expires_at <= {now} AND token = 0 AND ended_at IS NULL)
        AND NOT EXISTS (SELECT FROM {@vacancies} WHERE queue = :queue AND due_at <= {now})
        AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND fair_key IS NOT NULL AND phase = 'parked'
            AND blocked IS NOT TRUE)
        AND NOT EXISTS (SELECT FROM {@gates} WHERE queue = :queue)
        AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND concurrency_key IS NOT NULL AND ended_at IS NULL
            AND phase = (SELECT 'ready'))
        ORDER BY priority DESC, run_at, id LIMIT CAST(:n AS bigint) FOR UPDATE SKIP LOCKED
    ))
    RETURNING {usual_columns}, CASE WHEN NOT ROW({rare_columns}) IS NULL
        THEN CAST(json_build_array({rare_columns}) AS text) END
)
SELECT * FROM claimed
UNION ALL SELECT {usual_nulls}, (
    SELECT CAST(json_build_array(
        CASE WHEN count(*) < CAST(:acked AS bigint) THEN ARRAY(SELECT json_build_array(id, token) FROM held) END,
        CASE WHEN NOT bool_and(is_kept) THEN {results_are_awaited} END
    ) AS text) FROM held
);

-- name: extend_lease_batch (writes)
-- :batch is {id: {token: lease}}.
UPDATE {@jobs}
SET claim_expires_at = GREATEST(claim_expires_at, {now} + CAST(CAST(:batch AS jsonb) -> id::text -> token::text AS bigint))
WHERE id = ANY (ARRAY(
    SELECT id FROM {@jobs} WHERE id {in_ids} AND CAST(:batch AS jsonb) -> id::text ? token::text FOR UPDATE SKIP LOCKED
))
RETURNING id, token;

-- name: needs_vacuum (reads)
-- A table that is large, or mostly alive, takes too long to vacuum this often, and is left to autovacuum.
SELECT 1 FROM pg_catalog.pg_class
WHERE relname = 'jobs' AND relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = CAST(:schema AS text))
    AND pg_has_role(relowner, 'USAGE')
    AND pg_relation_size(oid) < 512 * 1024 * 1024
    AND pg_stat_get_dead_tuples(oid) > GREATEST(10000, pg_stat_get_live_tuples(oid) / 10)
    AND COALESCE(pg_stat_get_last_vacuum_time(oid) < statement_timestamp() - interval '5 seconds', TRUE);

-- name: vacuum (writes)
VACUUM (SKIP_LOCKED) {@jobs};

-- name: page_of_done (reads)
-- With `queue = :queue`, the primary key has the right order too, and the planner walks it past other queues' done jobs.
SELECT {job_columns_cut} FROM {@jobs} {by jobs_done}
WHERE (queue, id) > (:queue, :after) AND queue <= :queue AND phase = 'done' ORDER BY queue, id LIMIT CAST(:n AS bigint);
