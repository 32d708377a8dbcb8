-- name: upsert_outcomes (writes)
INSERT OR REPLACE INTO {@children} (parent_id, child_id, result, failure)
SELECT json_extract(value, '$.parent_id'), json_extract(value, '$.child_id'), json_extract(value, '$.result'),
    json_extract(value, '$.failure')
FROM json_each(:outcomes);
