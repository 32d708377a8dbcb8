-- A ready job that has a fair key is parked and not blocked. That keeps it out of jobs_ready, and puts it in jobs_fair.

-- name: top_priority_below (reads)
SELECT (SELECT priority FROM {@jobs} {by jobs_ready} WHERE queue = :queue AND phase = 'ready' AND priority < :below
        ORDER BY priority DESC LIMIT 1),
    (SELECT priority FROM {@jobs} {by jobs_fair} WHERE queue = :queue AND priority < :below
        AND fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE ORDER BY priority DESC LIMIT 1);

-- name: start_of_lap (reads)
SELECT (SELECT COALESCE(max(id), 0) FROM {@jobs}),
    (SELECT 1 FROM {@jobs} {by jobs_ready} WHERE queue = :queue AND phase = 'ready' AND priority = :priority
        ORDER BY run_at LIMIT 1);

-- name: list_fair_keys (reads)
-- The recursion seeks from each key to the next. DISTINCT would read every job. `id + 0` hides the primary key.
WITH RECURSIVE found (found_key, number) AS (
    SELECT CAST(:after AS text) {bytewise}, 0
    UNION ALL
    SELECT (
        SELECT fair_key FROM {@jobs} {by jobs_fair} WHERE queue = :queue AND priority = :priority
            AND fair_key > found_key AND id + 0 <= :horizon AND phase = 'parked' AND blocked IS NOT TRUE
        ORDER BY fair_key LIMIT 1
    ), number + 1 FROM found WHERE found_key IS NOT NULL AND number < :n
)
SELECT found_key, (
    SELECT fair_weight FROM {@jobs} {by jobs_fair} WHERE queue = :queue AND priority = :priority
        AND fair_key = found_key AND id + 0 <= :horizon AND phase = 'parked' AND blocked IS NOT TRUE
    ORDER BY run_at, id LIMIT 1
) FROM found WHERE number > 0 AND found_key IS NOT NULL ORDER BY number;

-- name: read_fair_turn (reads)
SELECT priority, fair_key FROM {@fair_turns} WHERE queue = :queue;

-- name: upsert_fair_turn (writes)
INSERT INTO {@fair_turns} (queue, priority, fair_key) VALUES (:queue, :priority, :key)
ON CONFLICT (queue) DO UPDATE SET priority = excluded.priority, fair_key = excluded.fair_key;

-- name: fair_backlogs (reads)
-- The jobs that are ready, those that wait for their sequence, and those that wait for a concurrency slot.
SELECT fair_key, count(*) FROM (
    SELECT fair_key FROM {@jobs} {by jobs_fair}
    WHERE queue = :queue AND fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE
    UNION ALL SELECT fair_key FROM {@jobs} {by jobs_sequence}
    WHERE queue = :queue AND sequence_key IS NOT NULL AND (ended_at IS NULL OR (halts AND phase = 'dead'))
        AND blocked AND phase = 'parked' AND run_at <= {now}
    UNION ALL SELECT fair_key FROM {@jobs} {by jobs_keyed}
    WHERE queue = :queue AND concurrency_key IS NOT NULL AND ended_at IS NULL AND phase = 'parked' AND blocked
) AS due WHERE fair_key IS NOT NULL
GROUP BY fair_key ORDER BY 2 DESC, 1 LIMIT CAST(:n AS bigint);
