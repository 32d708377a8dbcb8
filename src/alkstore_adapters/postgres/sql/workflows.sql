-- name: upsert_outcomes (writes)
INSERT INTO {@children} (parent_id, child_id, result, failure)
SELECT * FROM json_to_recordset(CAST(:outcomes AS json))
    AS outcome (parent_id bigint, child_id bigint, result text, failure text)
ON CONFLICT (parent_id, child_id) DO UPDATE SET result = excluded.result, failure = excluded.failure;

-- name: record_results (writes)
-- record_result for many jobs. The lateral join makes each a lookup by primary key.
INSERT INTO {@steps} (job_id, number, name, occurrence, kind, started_at, ended_at, result)
SELECT step.id, number, name, occurrence, 'step', {now} - took, {now}, result
FROM json_to_recordset(CAST(:steps AS json))
    AS step (id bigint, token bigint, number integer, name text, occurrence integer, took bigint, result text),
    LATERAL (SELECT FROM {@jobs} WHERE id = step.id AND token = step.token FOR SHARE SKIP LOCKED) AS held
ON CONFLICT (job_id, number) DO UPDATE SET kind = excluded.kind
RETURNING job_id, number;

-- name: require_primary (reads)
-- A standby refuses a locking clause, even if no row matches.
SELECT id FROM {@jobs} WHERE FALSE FOR KEY SHARE;
