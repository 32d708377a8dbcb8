-- name: notify (writes)
INSERT INTO {@notifications} (channel, sent_at, payload) VALUES (:channel, :at, :payload) RETURNING id + 0;

-- name: trim_notifications (writes)
DELETE FROM {@notifications}
WHERE id IN (SELECT id FROM {@notifications} ORDER BY id LIMIT 16) AND (id <= :through OR sent_at < :before);

-- name: any_old_notifications (reads)
SELECT (SELECT sent_at FROM {@notifications} ORDER BY id LIMIT 1) < :before;

-- name: prune_notifications (writes)
DELETE FROM {@notifications} WHERE sent_at < :before;

-- name: last_notification (reads)
SELECT COALESCE((SELECT seq FROM sqlite_sequence WHERE name = '{@notifications}'), 0);

-- name: read_notifications (reads)
SELECT id, channel, payload FROM {@notifications} WHERE id > :after AND id <= :through ORDER BY id LIMIT 500;
