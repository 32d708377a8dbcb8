-- The locks' SQL that both engines run.

-- name: lock_expiry
SELECT (SELECT expires_at FROM {@locks} WHERE name = :name), {now};

-- name: renew_lock
UPDATE {@locks} SET expires_at = {now} + CAST(:ttl AS bigint) WHERE name = :name AND token = :token;

-- name: held_lock
SELECT name FROM {@locks} WHERE name = :name AND token = :token

-- name: keep_lock
UPDATE {@locks} SET expires_at = {greatest}(expires_at, {now} + CAST(:ttl AS bigint))
WHERE name = ({held_lock} {skip_locked});

-- name: release_lock
DELETE FROM {@locks} WHERE name = :name AND token = :token;

-- name: forgotten_locks
{@locks} WHERE expires_at <= {now} - CAST(:expired_for AS bigint)

-- name: any_forgotten_locks
SELECT EXISTS (SELECT 1 FROM {forgotten_locks});

-- name: forget_locks
DELETE FROM {forgotten_locks};
