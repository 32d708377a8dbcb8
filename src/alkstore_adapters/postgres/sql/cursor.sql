-- Claims that seek past the dead index entries which an old snapshot keeps. The parameters are those of a `Cursor`.

-- name: check_old_snapshot (reads)
-- The next transaction id, and whether a snapshot from before :mark is open. Any role may read these columns.
-- Our own backend_xmin stands for every transaction that has written, prepared ones too. A standby has no database.
SELECT CAST(CAST(pg_snapshot_xmax(pg_current_snapshot()) AS text) AS bigint) % 4294967296, EXISTS (
    SELECT FROM (
        SELECT backend_xmin FROM pg_catalog.pg_stat_activity
        WHERE (datname = current_database() OR datname IS NULL) AND backend_type IS DISTINCT FROM 'autovacuum worker'
        UNION ALL SELECT xmin FROM pg_catalog.pg_replication_slots
    ) AS held WHERE age(backend_xmin) > age(CAST(:mark AS xid)));

-- name: first_ready_by_priority (reads)
WITH RECURSIVE firsts AS (
    (SELECT priority, run_at, id FROM {@jobs} WHERE queue = :queue AND phase = 'ready'
        ORDER BY priority DESC, run_at, id LIMIT 1)
    UNION ALL
    SELECT lower.* FROM firsts, LATERAL (
        SELECT priority, run_at, id FROM {@jobs} WHERE queue = :queue AND phase = 'ready' AND priority < firsts.priority
        ORDER BY priority DESC, run_at, id LIMIT 1
    ) AS lower
)
SELECT priority, run_at, id FROM firsts LIMIT CAST(:n AS bigint);

-- name: claim_from_cursor (writes)
-- claim_fast, with a lower bound on each probe. The priorities are read in the order given, until there are :n jobs.
-- The indexes of concurrency keys and fair keys are not in order of time, so those jobs are left for the next scan.
-- An expiry can lie before :due_from, so each job's own is tested.
UPDATE {@jobs}
SET phase = 'processing', attempts = attempts + 1, token = :token, worker_id = :worker_id,
    claimed_at = {now}, claim_expires_at = {now} + visibility_timeout
WHERE ctid = ANY (ARRAY(
    SELECT address FROM (
        SELECT job.address
        FROM unnest(CAST(:priorities AS integer[]), CAST(:run_ats AS bigint[]), CAST(:ids AS bigint[]))
            AS start (priority, run_at, id),
        LATERAL (
            SELECT ctid AS address FROM {@jobs}
            WHERE queue = :queue AND phase = 'ready' AND priority = start.priority AND (run_at, id) >= (start.run_at, start.id)
                AND COALESCE(reason <> :unless_reason, TRUE) AND concurrency_key IS NULL AND COALESCE(expires_at > {now}, TRUE)
            ORDER BY run_at, id LIMIT CAST(:n AS bigint) FOR UPDATE SKIP LOCKED
        ) AS job
        UNION ALL
        SELECT address FROM (
            SELECT ctid AS address FROM {@jobs}
            WHERE queue = :queue AND phase = 'ready' AND priority < CAST(:unbounded_below AS integer)
                AND COALESCE(reason <> :unless_reason, TRUE) AND concurrency_key IS NULL AND COALESCE(expires_at > {now}, TRUE)
            ORDER BY priority DESC, run_at, id LIMIT CAST(:n AS bigint) FOR UPDATE SKIP LOCKED
        ) AS job
    ) AS ready
    WHERE NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND phase = 'scheduled' AND run_at BETWEEN :due_from AND {now})
    AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND phase = 'processing'
        AND claim_expires_at BETWEEN :due_from AND {now})
    AND NOT EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND expires_at BETWEEN :due_from AND {now}
        AND token = 0 AND ended_at IS NULL)
    AND NOT EXISTS (SELECT FROM {@vacancies} WHERE queue = :queue AND due_at BETWEEN :due_from AND {now})
    AND NOT EXISTS (SELECT FROM {@gates} WHERE queue = :queue)
    LIMIT CAST(:n AS bigint)
))
RETURNING {job_columns};

-- name: snapshot_from_cursor (reads)
-- queue_snapshot, for what is due now. Acked claims leave dead entries in the future, so each probe has both bounds.
SELECT {now},
    EXISTS (
        SELECT FROM unnest(CAST(:priorities AS integer[]), CAST(:run_ats AS bigint[]), CAST(:ids AS bigint[]))
            AS start (priority, run_at, id),
        LATERAL (
            SELECT FROM {@jobs}
            WHERE queue = :queue AND phase = 'ready' AND priority = start.priority AND (run_at, id) >= (start.run_at, start.id)
            ORDER BY run_at, id LIMIT 1
        ) AS job
    ) OR EXISTS (SELECT FROM {@jobs} WHERE queue = :queue AND phase = 'ready' AND priority < CAST(:unbounded_below AS integer)),
    (SELECT run_at FROM {@jobs}
        WHERE queue = :queue AND phase = 'scheduled' AND run_at BETWEEN :due_from AND {now} ORDER BY 1 LIMIT 1),
    (SELECT claim_expires_at FROM {@jobs}
        WHERE queue = :queue AND phase = 'processing' AND claim_expires_at BETWEEN :due_from AND {now} ORDER BY 1 LIMIT 1),
    (SELECT expires_at FROM {@jobs}
        WHERE queue = :queue AND expires_at BETWEEN :due_from AND {now} AND token = 0 AND ended_at IS NULL ORDER BY 1 LIMIT 1),
    (SELECT due_at FROM {@vacancies} WHERE queue = :queue AND due_at BETWEEN :due_from AND {now} ORDER BY 1 LIMIT 1),
    FALSE, CAST(NULL AS integer),
    paused, rate_limit, rate_per, rate_burst, paid_at, remainder
FROM (SELECT 1) AS one LEFT JOIN {@gates} ON queue = :queue;
