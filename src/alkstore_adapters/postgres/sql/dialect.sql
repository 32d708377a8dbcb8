-- What the common SQL leaves to each engine.

-- name: server_now
-- now() is the transaction's start. This is the statement's: real time, yet stable enough for an index.
CAST(date_part('epoch', statement_timestamp()) * 1000000 AS bigint)

-- name: given_now
CAST(:now AS bigint)

-- name: skip_locked
FOR UPDATE SKIP LOCKED

-- name: in_ids
= ANY (CAST(translate(:ids, '[]', '{}') AS bigint[]))

-- name: each_payload
-- Compact JSON holds no line break, so one separates the payloads, and nothing is parsed.
unnest(string_to_array(:payloads, chr(10))) WITH ORDINALITY AS given (value, place) ORDER BY given.place

-- name: payload_number
given.place

-- name: for_update
FOR UPDATE

-- name: greatest
GREATEST

-- name: for_share
FOR SHARE
