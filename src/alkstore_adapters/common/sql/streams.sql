-- The streams' SQL that both engines run. "offset" is a keyword, so the column is `place`.

-- name: reserve_offsets
-- On Postgres this row's lock, held until commit, makes offsets visible in order.
INSERT INTO {@streams} AS stream (name, head) VALUES (:stream, :count)
ON CONFLICT (name) DO UPDATE SET head = stream.head + excluded.head
RETURNING head + 0;

-- name: insert_events
INSERT INTO {@events} (stream, place, key, created_at, payload)
SELECT :stream, CAST(:after AS bigint) + {payload_number}, :key, {now}, value FROM {each_payload};

-- name: read_events
SELECT stream, place, key, created_at, payload FROM {@events}
WHERE stream = :stream AND place > :after ORDER BY place {limit};

-- name: stream_head
SELECT head FROM {@streams} WHERE name = :stream;

-- name: trim_events
DELETE FROM {@events}
WHERE stream = :stream AND place <= :through
    AND place < (SELECT min(place) FROM {@events} WHERE stream = :stream) + CAST(:n AS bigint);

-- name: advance_or_start_offset
INSERT INTO {@consumers} AS consumer (stream, name, place) VALUES (:stream, :consumer, :to)
ON CONFLICT (stream, name) DO UPDATE SET place = excluded.place WHERE consumer.place <= :highest;

-- name: advance_offset
UPDATE {@consumers} SET place = :to
WHERE stream = :stream AND name = :consumer AND place BETWEEN :lowest AND :highest;

-- name: get_offset
SELECT place + 0 FROM {@consumers} WHERE stream = :stream AND name = :consumer;

-- name: stream_offsets
SELECT name, place FROM {@consumers} WHERE stream = :stream ORDER BY name;
