-- Flow control's SQL that both engines run.

-- Unique keys

-- name: has_live_key
unique_key IS NOT NULL AND ended_at IS NULL

-- name: insert_unless_twin
{insert_one}
ON CONFLICT (queue, unique_key) WHERE {has_live_key} DO NOTHING
RETURNING id + 0;

-- name: find_twin
SELECT {unloaded_job_as_json} FROM {@jobs} {by jobs_unique} WHERE queue = :queue AND unique_key = :key AND {has_live_key}

-- name: lock_pending_twin
{find_twin} AND token = 0 {for_variant};


-- Concurrency keys. A phase in a subquery matches no other partial index, which leaves the right one.

-- name: slots_taken
-- One statement, and so one snapshot: a cancel moves a slot from the first count to the second.
SELECT value,
    (SELECT count(*) FROM {keyed_jobs} AND phase = (SELECT 'processing') AND concurrency_key = value)
    + (SELECT count(*) FROM {@vacancies} {by vacancies_held} WHERE queue = :queue AND concurrency_key = value
        AND token <> 0 AND due_at > :at)
FROM {each_key};

-- name: at_once
-- Earlier than any clock, so that it is due even for a transaction that has already read the time.
-4611686018427387904

-- name: let_go_of_slot
UPDATE {@vacancies} {by vacancies_held} SET due_at = {at_once}, token = 0
WHERE queue = :queue AND concurrency_key = :key AND token <> 0 AND job_id = :id AND token = :token;

-- name: queue_vacancies
{@vacancies} {by vacancies_due} WHERE queue = :queue

-- name: lock_vacancies
SELECT id, concurrency_key FROM {queue_vacancies} AND due_at <= :at ORDER BY due_at {limit} {skip_locked};

-- name: delete_vacancies
DELETE FROM {@vacancies} WHERE id {in_ids};

-- name: queues_with_vacancies
SELECT DISTINCT queue FROM {@vacancies} WHERE due_at <= {now};

-- name: parked_lanes
-- Hops from one limit to the next, without reading the jobs between.
WITH RECURSIVE lanes (lane_key, lane_limit) AS (
    SELECT value, 0 FROM {each_key}
    UNION ALL
    SELECT lane_key, (
        SELECT concurrency_limit FROM {keyed_jobs}
        AND phase = 'parked' AND concurrency_key = lane_key AND concurrency_limit > lane_limit
        ORDER BY concurrency_limit LIMIT 1
    )
    FROM lanes WHERE lane_limit IS NOT NULL
)
SELECT lane_key, lane_limit FROM lanes WHERE lane_limit > 0;

-- name: lock_lane
SELECT id FROM {keyed_jobs} AND phase = (SELECT 'variant') AND concurrency_key = :key AND concurrency_limit = :size
{in_claim_order} {limit} {skip_locked};

-- name: make_parked
UPDATE {@jobs} SET phase = 'parked' WHERE id {in_ids};


-- Gates and rates

-- name: gate_columns
paused, rate_limit, rate_per, rate_burst, paid_at, remainder

-- name: read_gate
SELECT {gate_columns} FROM {@gates} WHERE queue = :queue

-- name: lock_gate
{read_gate} {for_update};

-- name: lock_gate_to_change
INSERT INTO {@gates} AS gate (queue) VALUES (:queue) ON CONFLICT (queue) DO UPDATE SET paused = gate.paused
RETURNING {gate_columns};

-- name: update_gate
UPDATE {@gates} SET ({gate_columns}) = (:paused, :limit, :per, :burst, :paid_at, :remainder) WHERE queue = :queue;

-- name: delete_gate
DELETE FROM {@gates} WHERE queue = :queue;

-- name: lock_rate
INSERT INTO {@rates} AS rate (name) VALUES (:name) ON CONFLICT (name) DO UPDATE SET remainder = rate.remainder
RETURNING paid_at, remainder;

-- name: update_rate
UPDATE {@rates} SET paid_at = :paid_at, remainder = :remainder WHERE name = :name;

-- name: any_paid_rates
SELECT EXISTS (SELECT 1 FROM {@rates} WHERE paid_at < {now});

-- name: forget_paid_rates
DELETE FROM {@rates} WHERE name IN (SELECT name FROM {@rates} WHERE paid_at < {now} {limit} {skip_locked});
