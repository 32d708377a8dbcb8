-- name: insert_events (writes)
INSERT INTO {@events} (stream, place, key, created_at, payload)
SELECT :stream, :after + key + 1, :key, {now}, value FROM json_each(:payloads);

-- name: stream_names (reads)
SELECT name FROM {@streams} UNION SELECT stream FROM {@consumers};
