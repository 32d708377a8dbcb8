-- What the common SQL leaves to each engine.

-- name: now
:now

-- name: skip_locked
-- Nothing: a writer has the whole database.

-- name: in_ids
IN (SELECT value FROM json_each(:ids))

-- name: each_payload
json_each(:payloads) ORDER BY key
