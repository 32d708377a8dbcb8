-- How a worker polls all of its idle queues together.

-- name: occupied_queues (reads)
-- The recursion seeks from each queue to the next, in each index that queue_snapshot reads. It stops at :n in each.
-- A job in jobs_keyed that a claim could take is in jobs_ready too.
WITH RECURSIVE found (kind, name, number) AS (
    SELECT column1, CAST('' AS text) {bytewise}, 0 FROM (
        VALUES ('ready'), ('scheduled'), ('processing'), ('expiring'), ('fair'), ('vacancies')) AS kinds
    UNION ALL
    SELECT kind, CASE kind
        WHEN 'ready' THEN (SELECT min(queue) FROM {@jobs} {by jobs_ready} WHERE queue > name AND phase = 'ready')
        WHEN 'scheduled' THEN (
            SELECT min(queue) FROM {@jobs} {by jobs_scheduled} WHERE queue > name AND phase = 'scheduled')
        WHEN 'processing' THEN (
            SELECT min(queue) FROM {@jobs} {by jobs_processing} WHERE queue > name AND phase = 'processing')
        WHEN 'expiring' THEN (SELECT min(queue) FROM {@jobs} {by jobs_expiring}
            WHERE queue > name AND expires_at IS NOT NULL AND token = 0 AND ended_at IS NULL)
        WHEN 'fair' THEN (SELECT min(queue) FROM {@jobs} {by jobs_fair}
            WHERE queue > name AND fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE)
        ELSE (SELECT min(queue) FROM {@vacancies} {by vacancies_due} WHERE queue > name)
    END, number + 1 FROM found WHERE name IS NOT NULL AND number < CAST(:n AS bigint)
)
SELECT name FROM found WHERE name <> '';

-- name: queue_snapshots (reads)
-- Each queue's name, and the part of its queue_snapshot that says how long to wait.
-- With EXISTS, Postgres might read the ready jobs of every queue into a hash table.
SELECT name, {now},
    (SELECT priority FROM {@jobs} {by jobs_ready} WHERE queue = name AND phase = 'ready' ORDER BY 1 DESC LIMIT 1),
    (SELECT run_at FROM {@jobs} {by jobs_scheduled} WHERE queue = name AND phase = 'scheduled' ORDER BY 1 LIMIT 1),
    (SELECT claim_expires_at FROM {@jobs} {by jobs_processing}
        WHERE queue = name AND phase = 'processing' ORDER BY 1 LIMIT 1),
    (SELECT expires_at FROM {@jobs} {by jobs_expiring}
        WHERE queue = name AND expires_at IS NOT NULL AND token = 0 AND ended_at IS NULL ORDER BY 1 LIMIT 1),
    (SELECT due_at FROM {@vacancies} {by vacancies_due} WHERE queue = name ORDER BY 1 LIMIT 1),
    (SELECT priority FROM {@jobs} {by jobs_fair} WHERE queue = name AND fair_key IS NOT NULL AND phase = 'parked'
        AND blocked IS NOT TRUE ORDER BY priority DESC LIMIT 1),
    paused, rate_limit, rate_per, rate_burst, paid_at, remainder
FROM (SELECT value AS name FROM {json_each}(:queues)) AS given LEFT JOIN {@gates} ON queue = name;
