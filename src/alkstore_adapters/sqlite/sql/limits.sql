-- name: each_key
json_each(:keys)

-- name: lock_keys
-- The writer has them all.
SELECT value FROM {each_key};

-- name: vacate
INSERT INTO {@vacancies} (queue, concurrency_key, job_id, token, due_at)
SELECT
    json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]'), json_extract(value, '$[3]'),
    COALESCE(json_extract(value, '$[4]'), {at_once})
FROM json_each(:vacancies);
