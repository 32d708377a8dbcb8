-- `vacancies` holds `KeyRecheck`s, `gates` holds `QueueControl`s, and `rates` holds `RateState`s.
-- In the last two, `paid_at` is `RateState.tat`.

-- name: slots_taken (reads)
-- Both counts need one snapshot, because a cancel moves a slot from the first to the second.
SELECT value,
    (SELECT count(*) FROM {@jobs} {by jobs_keyed} WHERE queue = :queue AND concurrency_key = value
        AND ended_at IS NULL AND phase = (SELECT 'processing'))  -- the subquery hides jobs_processing from the planner
    + (SELECT count(*) FROM {@vacancies} {by vacancies_held} WHERE queue = :queue AND concurrency_key = value
        AND token <> 0 AND due_at > :at)
FROM {json_each}(:keys);

-- name: insert_recheck (writes)
INSERT INTO {@vacancies} (queue, concurrency_key, job_id, token, due_at) VALUES (:queue, :key, :job_id, :token, :due_at);

-- name: release_slot (writes)
UPDATE {@vacancies} {by vacancies_held} SET due_at = :due_at, token = 0
WHERE queue = :queue AND concurrency_key = :key AND token <> 0 AND job_id = :id AND token = :token;

-- name: lock_rechecks (locks)
SELECT id, concurrency_key, job_id, {is_unseen} FROM {@vacancies} {by vacancies_due}
WHERE queue = :queue AND due_at <= :at ORDER BY due_at LIMIT CAST(:n AS bigint) {skip_locked};

-- name: delete_rechecks (writes)
DELETE FROM {@vacancies} WHERE id {in_ids};

-- name: queues_with_rechecks (reads)
SELECT DISTINCT queue FROM {@vacancies} WHERE due_at <= {now};

-- name: parked_partitions (reads)
-- The recursion seeks from each of a key's limits to the next. DISTINCT would read every parked job.
WITH RECURSIVE found (found_key, found_limit) AS (
    SELECT value, 0 FROM {json_each}(:keys)
    UNION ALL
    SELECT found_key, (
        SELECT concurrency_limit FROM {@jobs} {by jobs_keyed} WHERE queue = :queue AND phase = 'parked'
            AND concurrency_key = found_key AND concurrency_limit > found_limit AND ended_at IS NULL
        ORDER BY concurrency_limit LIMIT 1
    )
    FROM found WHERE found_limit IS NOT NULL
)
SELECT found_key, found_limit FROM found WHERE found_limit > 0;

-- name: waiting_partitions (reads)
-- Unlike parked_partitions, it reads every parked job of these keys. It is asked only of keys that have few left.
SELECT DISTINCT concurrency_key, concurrency_limit FROM {json_each}(:keys) CROSS JOIN {@jobs} {by jobs_keyed}
WHERE queue = :queue AND phase = 'parked' AND concurrency_key = value AND ended_at IS NULL
    AND (fair_key IS NULL OR blocked);

-- name: lock_partition (locks)
SELECT id FROM {@jobs} {by jobs_keyed}
WHERE queue = :queue AND concurrency_key = :key AND concurrency_limit = :limit AND ended_at IS NULL
    AND phase = (SELECT CAST(:phase AS text))  -- the subquery hides jobs_ready from the planner
ORDER BY priority DESC, run_at, id LIMIT CAST(:n AS bigint) {skip_locked};

-- name: read_control (reads)
SELECT paused, rate_limit, rate_per, rate_burst, paid_at, remainder FROM {@gates} WHERE queue = :queue;

-- name: lock_control (locks)
SELECT paused, rate_limit, rate_per, rate_burst, paid_at, remainder FROM {@gates} WHERE queue = :queue {for_update};

-- name: create_or_lock_control (locks)
-- The update changes nothing. It is there to lock and return a row that exists.
INSERT INTO {@gates} AS control (queue) VALUES (:queue) ON CONFLICT (queue) DO UPDATE SET paused = control.paused
RETURNING paused, rate_limit, rate_per, rate_burst, paid_at, remainder;

-- name: update_control (writes)
UPDATE {@gates}
SET paused = :paused, rate_limit = :limit, rate_per = :per, rate_burst = :burst, paid_at = :tat, remainder = :remainder
WHERE queue = :queue;

-- name: delete_control (writes)
DELETE FROM {@gates} WHERE queue = :queue;

-- name: create_or_lock_rate (locks)
INSERT INTO {@rates} AS rate (name) VALUES (:name) ON CONFLICT (name) DO UPDATE SET remainder = rate.remainder
RETURNING paid_at, remainder;

-- name: update_rate (writes)
UPDATE {@rates} SET paid_at = :tat, remainder = :remainder WHERE name = :name;

-- name: any_idle_rates (reads)
SELECT EXISTS (SELECT 1 FROM {@rates} WHERE paid_at < {now});

-- name: delete_idle_rates (writes)
DELETE FROM {@rates}
WHERE name IN (SELECT name FROM {@rates} WHERE paid_at < {now} LIMIT CAST(:n AS bigint) {skip_locked});
