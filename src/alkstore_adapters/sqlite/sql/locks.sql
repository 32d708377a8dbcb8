-- name: acquire_lock (writes)
-- Replacing the row gives it a new AUTOINCREMENT key, which is the fence.
INSERT OR REPLACE INTO {@locks} (name, token, expires_at, holder)
SELECT :name, :token, {now} + :ttl, :holder
WHERE NOT EXISTS (SELECT 1 FROM {@locks} WHERE name = :name AND expires_at > {now})
RETURNING fence;
