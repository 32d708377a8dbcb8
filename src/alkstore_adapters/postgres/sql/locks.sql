-- name: acquire_lock (locks)
INSERT INTO {@locks} AS held (name, token, expires_at, holder)
VALUES (:name, :token, {now} + CAST(:ttl AS bigint), :holder)
ON CONFLICT (name) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at, holder = excluded.holder
WHERE held.expires_at <= {now};

-- name: next_fence (writes)
UPDATE {@locks} SET fence = DEFAULT WHERE name = :name RETURNING fence;
