-- name: upsert_outcomes (writes)
INSERT OR REPLACE INTO {@children} (parent_id, child_id, result, failure)
SELECT json_extract(value, '$.parent_id'), json_extract(value, '$.child_id'), json_extract(value, '$.result'),
    json_extract(value, '$.failure')
FROM json_each(:outcomes);

-- name: record_results (writes)
-- record_result for many jobs.
INSERT INTO {@steps} (job_id, number, name, occurrence, kind, started_at, ended_at, result)
SELECT json_extract(value, '$.id'), json_extract(value, '$.number'), json_extract(value, '$.name'),
    json_extract(value, '$.occurrence'), 'step', {now} - json_extract(value, '$.took'), {now}, json_extract(value, '$.result')
FROM json_each(:steps)
WHERE json_extract(value, '$.token') = (SELECT token FROM {@jobs} WHERE id = json_extract(value, '$.id'))
ON CONFLICT (job_id, number) DO UPDATE SET kind = excluded.kind
RETURNING job_id + 0, number + 0;
