-- `history` holds a queue's `OutcomeCounts` for each minute, and `task_counts` a task's `TaskCounts`.

-- name: upsert_worker (writes)
INSERT INTO {@workers} (id, started_at, seen_at, description) VALUES (:id, {now}, {now}, :description)
ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, description = excluded.description;

-- name: delete_worker (writes)
DELETE FROM {@workers} WHERE id = :id;

-- name: all_workers (reads)
SELECT id, started_at, seen_at, description FROM {@workers} ORDER BY id;

-- name: any_old_workers (reads)
SELECT EXISTS (SELECT 1 FROM {@workers} WHERE seen_at < {now} - CAST(:age AS bigint));

-- name: delete_old_workers (writes)
DELETE FROM {@workers} WHERE seen_at < {now} - CAST(:age AS bigint);

-- name: add_counts (writes)
INSERT INTO {@history} AS counts (queue, minute, done, retried, dead) VALUES (:queue, :minute, :done, :retried, :dead)
ON CONFLICT (queue, minute) DO UPDATE
SET done = counts.done + excluded.done, retried = counts.retried + excluded.retried, dead = counts.dead + excluded.dead;

-- name: read_counts (reads)
SELECT minute, done, retried, dead FROM {@history} WHERE queue = :queue AND minute >= :since;

-- name: any_old_counts (reads)
SELECT EXISTS (SELECT 1 FROM {@history} WHERE minute < {now} - CAST(:age AS bigint));

-- name: delete_old_counts (writes)
DELETE FROM {@history} WHERE minute < {now} - CAST(:age AS bigint);

-- name: lock_task_counts (locks)
-- The update changes nothing. It locks the row and returns it, also if another worker has only just inserted it.
INSERT INTO {@task_counts} AS stored (minute, task, counts) VALUES (:minute, :task, :empty)
ON CONFLICT (minute, task) DO UPDATE SET counts = stored.counts RETURNING counts;

-- name: write_task_counts (writes)
UPDATE {@task_counts} SET counts = :counts WHERE minute = :minute AND task = :task;

-- name: read_task_counts (reads)
SELECT minute, task, counts FROM {@task_counts} WHERE minute >= :since;

-- name: any_old_task_counts (reads)
SELECT EXISTS (SELECT 1 FROM {@task_counts} WHERE minute < {now} - CAST(:age AS bigint));

-- name: delete_old_task_counts (writes)
DELETE FROM {@task_counts} WHERE minute < {now} - CAST(:age AS bigint);

-- name: claimants (reads)
SELECT id, worker_id FROM {@jobs} WHERE id {in_ids} AND token <> 0;

-- name: queue_stats (reads)
-- Each branch reads one partial index, and gives a field of `QueueStats`, a count and the oldest job's age.
-- The index lacks the columns of `due_since`, which take three times as long. A store with no steps has no woken job.
SELECT 'ready', count(*), {now} - min(CASE WHEN EXISTS (SELECT 1 FROM {@steps}) THEN {due_since} ELSE run_at END)
    FROM {@jobs} {by jobs_ready} WHERE queue = :queue AND phase = 'ready'
UNION ALL SELECT 'ready', count(*), {now} - min({due_since}) FROM {@jobs} {by jobs_keyed}
    WHERE queue = :queue AND phase = 'parked' AND concurrency_key IS NOT NULL AND ended_at IS NULL
UNION ALL SELECT 'ready', count(*), {now} - min(run_at) FROM {@jobs} {by jobs_scheduled}
    WHERE queue = :queue AND phase = 'scheduled' AND run_at <= {now}
UNION ALL SELECT 'scheduled', count(*), NULL FROM {@jobs} {by jobs_scheduled}
    WHERE queue = :queue AND phase = 'scheduled' AND run_at > {now}
UNION ALL SELECT 'ready', count(*), {now} - min({due_since}) FROM {@jobs} {by jobs_fair}
    WHERE queue = :queue AND fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE AND concurrency_key IS NULL
UNION ALL SELECT CASE WHEN is_due THEN 'ready' ELSE 'scheduled' END, count(*), max(CASE WHEN is_due THEN age END) FROM (
    SELECT run_at <= {now} AS is_due, {now} - run_at AS age FROM {@jobs} {by jobs_sequence}
    WHERE queue = :queue AND sequence_key IS NOT NULL AND (ended_at IS NULL OR (halts AND phase = 'dead'))
        AND blocked AND phase = 'parked'
) AS waiting GROUP BY is_due
UNION ALL SELECT 'waiting', count(waiting_for), NULL FROM {@jobs} {by jobs_scheduled}
    WHERE queue = :queue AND phase = 'scheduled' AND run_at > {now}
UNION ALL SELECT 'halted_keys', count(DISTINCT sequence_key), NULL FROM {@jobs} {by jobs_dead}
    WHERE queue = :queue AND phase = 'dead' AND halts IS TRUE
UNION ALL SELECT 'processing', count(*), NULL FROM {@jobs} {by jobs_processing}
    WHERE queue = :queue AND phase = 'processing'
-- A LIMIT would keep Postgres from counting every done job in parallel.
UNION ALL SELECT 'done', CASE WHEN CAST(:done_limit AS bigint) IS NULL
    THEN (SELECT count(*) FROM {@jobs} {by jobs_done} WHERE queue = :queue AND phase = 'done')
    ELSE (SELECT count(*) FROM (SELECT 1 FROM {@jobs} {by jobs_done} WHERE queue = :queue AND phase = 'done'
        LIMIT CAST(:done_limit AS bigint)) AS limited) END, NULL
UNION ALL SELECT 'dead', count(*), NULL FROM {@jobs} {by jobs_dead} WHERE queue = :queue AND phase = 'dead';

-- name: queue_names (reads)
-- The recursion seeks from each name to the next in every partial index. DISTINCT would read every job.
WITH RECURSIVE names (name) AS (
    SELECT CAST('' AS text) {bytewise}
    UNION ALL
    SELECT (SELECT min(queue) FROM (
        SELECT min(queue) AS queue FROM {@jobs} {by jobs_ready} WHERE queue > name AND phase = 'ready'
        UNION ALL SELECT min(queue) FROM {@jobs} {by jobs_scheduled} WHERE queue > name AND phase = 'scheduled'
        UNION ALL SELECT min(queue) FROM {@jobs} {by jobs_processing} WHERE queue > name AND phase = 'processing'
        UNION ALL SELECT min(queue) FROM {@jobs} {by jobs_done} WHERE queue > name AND phase = 'done'
        UNION ALL SELECT min(queue) FROM {@jobs} {by jobs_dead} WHERE queue > name AND phase = 'dead'
        UNION ALL SELECT min(queue) FROM {@jobs} {by jobs_keyed}
            WHERE queue > name AND concurrency_key IS NOT NULL AND ended_at IS NULL
        UNION ALL SELECT min(queue) FROM {@jobs} {by jobs_fair}
            WHERE queue > name AND fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE
        UNION ALL SELECT min(queue) FROM {@jobs} {by jobs_sequence}
            WHERE queue > name AND sequence_key IS NOT NULL AND (ended_at IS NULL OR (halts AND phase = 'dead'))
    ) AS following) FROM names WHERE name IS NOT NULL
)
SELECT name FROM names WHERE name <> '' UNION SELECT queue FROM {@gates};

-- name: queue_of_job (reads)
SELECT queue FROM {@jobs} WHERE id = :id;

-- name: next_ready (reads)
-- Jobs with a fair key, and those of a sequence that no claimer has looked at, are parked although they are due.
SELECT * FROM (
    SELECT task, CASE WHEN source IS NULL THEN payload END FROM {@jobs} {by jobs_ready}
    WHERE queue = :queue AND phase = 'ready' ORDER BY priority DESC, run_at, id LIMIT CAST(:n AS bigint)
) AS ready UNION ALL SELECT * FROM (
    SELECT task, CAST(NULL AS text) FROM {@jobs} {by jobs_fair}
    WHERE queue = :queue AND fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE LIMIT CAST(:n AS bigint)
) AS fair UNION ALL SELECT * FROM (
    SELECT task, CAST(NULL AS text) FROM {@jobs} {by jobs_sequence}
    WHERE queue = :queue AND sequence_key IS NOT NULL AND (ended_at IS NULL OR (halts AND phase = 'dead'))
        AND blocked AND phase = 'parked' LIMIT CAST(:n AS bigint)
) AS blocked;

-- name: next_scheduled (reads)
SELECT task, CASE WHEN task IS NULL AND reason = :reason THEN payload END, reason FROM {@jobs} {by jobs_scheduled}
WHERE queue = :queue AND phase = 'scheduled' ORDER BY run_at LIMIT CAST(:n AS bigint);

-- name: unread_signals_of_job (reads)
SELECT name, sent_at, payload FROM {@signals} WHERE job_id = :id AND read_by IS NULL ORDER BY id LIMIT CAST(:n AS bigint);

-- name: phases_of_jobs (reads)
SELECT id, phase FROM {@jobs} WHERE id {in_ids};

-- name: succeeded_children (reads)
SELECT child_id FROM {@children} WHERE parent_id = :id AND child_id BETWEEN :low AND :high AND failure IS NULL;

-- name: all_locks (reads)
SELECT name, fence, expires_at, token, holder FROM {@locks} ORDER BY name LIMIT CAST(:n AS bigint);

-- name: schema_revision (reads)
SELECT revision, oldest_usable FROM {@meta};
