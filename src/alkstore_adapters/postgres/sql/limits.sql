-- name: lock_keys (locks)
-- Advisory locks leave nothing behind, and never wait. The table's oid keeps one schema's keys apart from another's.
-- Workers of different versions must take the same lock, so what is hashed cannot change.
SELECT value FROM json_array_elements_text(CAST(:keys AS json))
WHERE pg_try_advisory_xact_lock(
    hashtextextended(CAST(:queue AS text) || '/' || value, (SELECT CAST(tableoid AS bigint) FROM {@meta} LIMIT 1))
);

-- name: insert_rechecks (writes)
INSERT INTO {@vacancies} (queue, concurrency_key, job_id, token, due_at)
SELECT * FROM json_to_recordset(CAST(:rechecks AS json))
    AS recheck (queue text, key text, job_id bigint, token bigint, due_at bigint);
