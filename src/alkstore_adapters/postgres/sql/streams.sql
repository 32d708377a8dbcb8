-- name: insert_events (writes)
INSERT INTO {@events} (stream, place, key, created_at, payload)
SELECT :stream, CAST(:after AS bigint) + number, :key, {now}, payload
FROM unnest(string_to_array(:payloads, chr(10))) WITH ORDINALITY AS given (payload, number);

-- name: stage_events (writes)
INSERT INTO {@staged_events} (stream, key, created_at, payload) SELECT :stream, :key, {now}, payload
FROM unnest(string_to_array(:payloads, chr(10))) WITH ORDINALITY AS given (payload, number) ORDER BY number;

-- name: any_staged (reads)
SELECT EXISTS (SELECT FROM {@staged_events} WHERE stream = :stream);

-- name: number_staged (writes)
-- This follows the statement that locks the stream, so that its snapshot shows what the lock's last holder wrote.
WITH taken AS (
    DELETE FROM {@staged_events} WHERE stream = :stream
        AND id = ANY (ARRAY(SELECT id FROM {@staged_events} WHERE stream = :stream ORDER BY id LIMIT CAST(:n AS bigint)))
    RETURNING id, key, created_at, payload
)
INSERT INTO {@events} (stream, place, key, created_at, payload)
SELECT :stream, CAST(:after AS bigint) + row_number() OVER (ORDER BY id), key, created_at, payload FROM taken;

-- name: stream_names (reads)
SELECT name FROM {@streams} UNION SELECT stream FROM {@consumers} UNION SELECT stream FROM {@staged_events};
