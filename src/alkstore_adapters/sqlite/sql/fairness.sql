-- name: lock_ready_by_fair_key (locks)
-- lock_ready, for one key.
SELECT id, concurrency_key, concurrency_limit, fair_key FROM {@jobs} {by jobs_fair}
WHERE queue = :queue AND priority = :priority AND fair_key = :key AND phase = 'parked' AND blocked IS NOT TRUE
    AND COALESCE(reason <> :unless_reason, TRUE) AND (expires_at IS NULL OR expires_at > :at)
    AND (concurrency_key IS NULL OR (concurrency_key, concurrency_limit) NOT IN (
        SELECT json_extract(value, '$.key'), json_extract(value, '$.limit') FROM json_each(:excluded)))
ORDER BY run_at, id LIMIT CAST(:n AS bigint);
