-- name: upsert_outcomes (writes)
INSERT INTO {@children} (parent_id, child_id, result, failure)
SELECT * FROM json_to_recordset(CAST(:outcomes AS json))
    AS outcome (parent_id bigint, child_id bigint, result text, failure text)
ON CONFLICT (parent_id, child_id) DO UPDATE SET result = excluded.result, failure = excluded.failure;
