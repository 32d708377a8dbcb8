-- What the common SQL leaves to each engine.

-- name: now
:now

-- name: skip_locked
-- Nothing: a writer has the whole database.

-- name: in_ids
IN (SELECT value FROM json_each(:ids))

-- name: each_payload
json_each(:payloads) ORDER BY json_each.key

-- name: payload_number
json_each.key + 1

-- name: for_update
-- Nothing, likewise.

-- name: greatest
max

-- name: for_share
-- Nothing, likewise.

-- name: and_staged_streams
-- Nothing is staged here.
