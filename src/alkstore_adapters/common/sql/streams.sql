-- The column `place` is an offset, in `events` and in `consumers`. "offset" is a keyword.

-- name: reserve_offsets (locks)
-- On Postgres this row stays locked until the commit, which makes offsets visible in order.
INSERT INTO {@streams} AS stream (name, head) VALUES (:stream, :count)
ON CONFLICT (name) DO UPDATE SET head = stream.head + excluded.head
RETURNING head + 0;

-- name: insert_event (writes)
INSERT INTO {@events} (stream, place, key, created_at, payload) VALUES (:stream, :place, :key, {now}, :payload);

-- name: read_events (reads)
SELECT stream, place, key, created_at, payload FROM {@events}
WHERE stream = :stream AND place > :after ORDER BY place LIMIT CAST(:n AS bigint);

-- name: stream_head (reads)
SELECT head FROM {@streams} WHERE name = :stream;

-- name: trim_events (writes)
DELETE FROM {@events}
WHERE stream = :stream AND place <= :through
    AND place < (SELECT min(place) FROM {@events} WHERE stream = :stream) + CAST(:n AS bigint);

-- name: upsert_offset (writes)
INSERT INTO {@consumers} AS consumer (stream, name, place) VALUES (:stream, :consumer, :to)
ON CONFLICT (stream, name) DO UPDATE SET place = excluded.place WHERE consumer.place <= :highest;

-- name: update_offset (writes)
UPDATE {@consumers} SET place = :to WHERE stream = :stream AND name = :consumer AND place BETWEEN :lowest AND :highest;

-- name: get_offset (reads)
SELECT place + 0 FROM {@consumers} WHERE stream = :stream AND name = :consumer;

-- name: stream_offsets (reads)
SELECT name, place FROM {@consumers} WHERE stream = :stream ORDER BY name;

-- name: consumer_problems (reads)
SELECT name, place, failure FROM {@consumers} WHERE stream = :stream ORDER BY name;

-- name: record_consumer_problems (writes)
INSERT INTO {@consumers} (stream, name, place, failure) VALUES (:stream, :consumer, 0, :problems)
ON CONFLICT (stream, name) DO UPDATE SET failure = excluded.failure;
