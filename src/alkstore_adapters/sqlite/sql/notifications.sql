-- name: notify
INSERT INTO {@notifications} (channel, sent_at, payload) VALUES (:channel, :sent_at, :payload) RETURNING id + 0;

-- name: prune_some_notifications
DELETE FROM {@notifications}
WHERE id IN (SELECT id FROM {@notifications} ORDER BY id LIMIT 16) AND (id <= :through OR sent_at < :before);

-- name: any_old_notifications
SELECT 1 FROM (SELECT sent_at FROM {@notifications} ORDER BY id LIMIT 1) WHERE sent_at < :before;

-- name: prune_notifications
DELETE FROM {@notifications} WHERE sent_at < :before;

-- name: last_notification
SELECT COALESCE((SELECT seq FROM sqlite_sequence WHERE name = '{@notifications}'), 0);

-- name: read_notifications
SELECT id, channel, payload FROM {@notifications} WHERE id > :after AND id <= :through ORDER BY id LIMIT 500;
