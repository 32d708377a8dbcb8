-- name: lock_expiry (reads)
SELECT (SELECT expires_at FROM {@locks} WHERE name = :name), {now};

-- name: renew_lock (writes)
UPDATE {@locks} SET expires_at = {now} + CAST(:ttl AS bigint) WHERE name = :name AND token = :token;

-- name: renew_lock_skip_locked (writes)
UPDATE {@locks} SET expires_at = {greatest}(expires_at, {now} + CAST(:ttl AS bigint))
WHERE name = (SELECT name FROM {@locks} WHERE name = :name AND token = :token {skip_locked});

-- name: is_lock_held (reads)
SELECT 1 FROM {@locks} WHERE name = :name AND token = :token;

-- name: release_lock (writes)
DELETE FROM {@locks} WHERE name = :name AND token = :token;

-- name: any_old_locks (reads)
SELECT EXISTS (SELECT 1 FROM {@locks} WHERE expires_at <= {now} - CAST(:age AS bigint));

-- name: delete_old_locks (writes)
DELETE FROM {@locks} WHERE expires_at <= {now} - CAST(:age AS bigint);
