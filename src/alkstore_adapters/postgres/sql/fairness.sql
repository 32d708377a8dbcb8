-- name: lock_ready_by_fair_key (locks)
-- lock_ready, for each entry of :counts, which is {key: n}.
SELECT job.* FROM json_each_text(CAST(:counts AS json)) AS wanted, LATERAL (
    SELECT id, concurrency_key, concurrency_limit, fair_key FROM {@jobs}
    WHERE queue = :queue AND priority = :priority AND fair_key = wanted.key AND phase = 'parked' AND blocked IS NOT TRUE
        AND COALESCE(reason <> :unless_reason, TRUE) AND (expires_at IS NULL OR expires_at > :at)
        AND (concurrency_key IS NULL OR (concurrency_key, concurrency_limit) NOT IN (
            SELECT * FROM json_to_recordset(CAST(:excluded AS json)) AS excluded (key text, "limit" integer)))
    ORDER BY run_at, id LIMIT CAST(wanted.value AS bigint) FOR UPDATE SKIP LOCKED
) AS job;
