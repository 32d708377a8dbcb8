-- name: wait_for_key (locks)
-- Waits for the advisory lock that lock_keys only tries to take.
SELECT 1 FROM pg_advisory_xact_lock(
    hashtextextended(CAST(:queue AS text) || '/' || :key, (SELECT CAST(tableoid AS bigint) FROM {@meta} LIMIT 1))
);

-- name: pause_briefly (reads)
SELECT 1 FROM pg_sleep(0.005);

-- name: recheck_new_member (writes)
INSERT INTO {@vacancies} (queue, concurrency_key, job_id, token, due_at) VALUES (:queue, :key, :id, 0, :due_at);
