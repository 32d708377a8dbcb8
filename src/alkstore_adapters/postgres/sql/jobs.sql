-- An ARRAY(…) is computed once. As a join or an IN, the planner may run a locking subquery twice, or scan the table.
-- A ctid saves a second walk of the index. It misses a row that changed during the statement, like one that is locked.

-- name: take_unhindered
UPDATE {@jobs}
SET {claiming}, claimed_at = {now}, claim_expires_at = {now} + visibility_timeout
WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM {ready_jobs} AND {wanted} AND {unhindered} {in_claim_order} {limit} {skip_locked}
))
RETURNING {job_columns};

-- name: job_as_json
-- One text, which leaves a borrowed connection's loaders nothing to reinterpret.
CAST(json_build_array({job_columns}) AS text)

-- name: unloaded_job_as_json
CAST(json_build_array({job_columns_unloaded}) AS text)

-- name: command
-- A batch is a JSON object from "id/token" to that claim's command.
(CAST(:batch AS jsonb) -> (id || '/' || token))

-- name: held_in_batch
SELECT id, token FROM {@jobs} WHERE id {in_ids} AND {command} IS NOT NULL

-- name: settle_unlocked
WITH held AS MATERIALIZED (
    {held_in_batch} {skip_locked}
), deleted AS (
    DELETE FROM {@jobs} WHERE id = ANY (ARRAY(SELECT id FROM held WHERE {command} = '[]'))
), moved AS (
    UPDATE {@jobs}
    SET (phase, attempts, run_at, last_error, result, ended_at, delete_at, claimed_at, worker_id) = (
        SELECT
            move ->> 0,
            CAST(move ->> 1 AS integer),
            COALESCE({now} + CAST(move ->> 2 AS bigint), run_at),
            COALESCE(move ->> 3, last_error),
            move ->> 4,
            CASE WHEN ends THEN {now} END,
            {now} + CAST(move ->> 5 AS bigint),
            CASE WHEN ends THEN claimed_at END,
            CASE WHEN ends THEN worker_id END
        FROM (SELECT {command} AS move, {command} ->> 0 IN ('done', 'dead') AS ends OFFSET 0) AS given
    ), claim_expires_at = NULL, token = 0
    WHERE id = ANY (ARRAY(SELECT id FROM held WHERE {command} <> '[]'))
)
SELECT id, token FROM held;

-- name: extend_unlocked
UPDATE {@jobs} SET claim_expires_at = GREATEST(claim_expires_at, {now} + CAST({command} AS bigint))
WHERE id = ANY (ARRAY(SELECT id FROM ({held_in_batch} {skip_locked}) AS held))
RETURNING id, token;

-- name: is_cluttered
-- A table that is large, or mostly alive, takes too long to vacuum this often, and is left to autovacuum.
SELECT 1 FROM pg_catalog.pg_class
WHERE relname = 'jobs' AND relnamespace = (SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = CAST(:schema AS text))
    AND pg_has_role(relowner, 'USAGE')
    AND pg_relation_size(oid) < 512 * 1024 * 1024
    AND pg_stat_get_dead_tuples(oid) > GREATEST(10000, pg_stat_get_live_tuples(oid) / 10)
    AND COALESCE(pg_stat_get_last_vacuum_time(oid) < statement_timestamp() - interval '5 seconds', TRUE);

-- name: vacuum
VACUUM (SKIP_LOCKED) {@jobs};

-- name: insert_one
INSERT INTO {@jobs} ({drafted_columns}, payload) VALUES ({drafted}, :payload)

-- name: insert_jobs
INSERT INTO {@jobs} ({drafted_columns}, payload) SELECT {drafted}, value FROM {each_payload} RETURNING id + 0;

-- name: delete_unlocked
DELETE FROM {@jobs}
WHERE ctid = ANY (ARRAY(SELECT ctid FROM {@jobs} WHERE id {in_ids} AND token = :token {skip_locked}))
RETURNING id, token;
