-- name: acquire_lock (locks)
INSERT INTO {@locks} AS held (name, token, expires_at) VALUES (:name, :token, {now} + CAST(:ttl AS bigint))
ON CONFLICT (name) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
WHERE held.expires_at <= {now};

-- name: next_fence (writes)
UPDATE {@locks} SET fence = DEFAULT WHERE name = :name RETURNING fence;
