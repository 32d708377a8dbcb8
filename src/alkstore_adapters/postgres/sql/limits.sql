-- name: each_key
json_array_elements_text(CAST(:keys AS json))

-- name: lock_keys
-- Advisory locks leave nothing behind, and never wait. The table's oid keeps one schema's keys from another's.
SELECT value FROM {each_key}
WHERE pg_try_advisory_xact_lock(
    hashtextextended(CAST(:queue AS text) || '/' || value, (SELECT CAST(tableoid AS bigint) FROM {@meta} LIMIT 1))
);

-- name: vacate
INSERT INTO {@vacancies} (queue, concurrency_key, job_id, token, due_at)
SELECT
    value ->> 0, value ->> 1, CAST(value ->> 2 AS bigint), CAST(value ->> 3 AS bigint),
    COALESCE(CAST(value ->> 4 AS bigint), {at_once})
FROM json_array_elements(CAST(:vacancies AS json));
