-- name: lock_keys (locks)
-- SQLite has only one writer, so every key counts as locked.
SELECT value FROM json_each(:keys);

-- name: insert_rechecks (writes)
INSERT INTO {@vacancies} (queue, concurrency_key, job_id, token, due_at)
SELECT json_extract(value, '$.queue'), json_extract(value, '$.key'), json_extract(value, '$.job_id'),
    json_extract(value, '$.token'), json_extract(value, '$.due_at')
FROM json_each(:rechecks);
