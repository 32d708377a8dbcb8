-- name: stage_events
INSERT INTO {@staged_events} (stream, key, created_at, payload) SELECT :stream, :key, {now}, value FROM {each_payload};

-- name: any_staged
SELECT EXISTS (SELECT FROM {@staged_events} WHERE stream = :stream);

-- name: number_staged
-- Run it after the stream's lock is taken, never with it: its snapshot must show the last holder's work.
WITH taken AS (
    DELETE FROM {@staged_events}
    WHERE stream = :stream
        AND id = ANY (ARRAY(SELECT id FROM {@staged_events} WHERE stream = :stream ORDER BY id {limit}))
    RETURNING id, key, created_at, payload
)
INSERT INTO {@events} (stream, place, key, created_at, payload)
SELECT :stream, CAST(:after AS bigint) + row_number() OVER (ORDER BY id), key, created_at, payload FROM taken;

-- name: and_staged_streams
UNION SELECT stream FROM {@staged_events}
