-- A new id is above every job's, and above `job_id_floor`, which is the highest id that has been deleted.

-- name: insert_plain_job (inserts)
INSERT INTO {@jobs} (id, phase, run_at, first_run_at, created_at, {required_columns}, payload)
VALUES ((SELECT max(job_id_floor, COALESCE((SELECT max(id) FROM {@jobs}), 0)) + 1 FROM {@meta}),
    'ready', {now}, {now}, {now}, {required_values}, :payload)
RETURNING id + 0;

-- name: insert_job (inserts)
INSERT INTO {@jobs} (id, phase, run_at, first_run_at, created_at, expires_at, {copied_columns}, payload)
VALUES ((SELECT max(job_id_floor, COALESCE((SELECT max(id) FROM {@jobs}), 0)) + 1 FROM {@meta}),
    CASE WHEN {now} * :from_now + :due <= {now} THEN :phase_if_due ELSE :phase_if_later END,
    {now} * :from_now + :due, {now} * :from_now + :due, {now}, {now} + :expires_in, {copied_values}, :payload)
ON CONFLICT (queue, unique_key) WHERE unique_key IS NOT NULL AND ended_at IS NULL DO NOTHING RETURNING id + 0;

-- name: next_job_id (locks)
SELECT max(job_id_floor, COALESCE((SELECT max(id) FROM {@jobs}), 0)) + 1 FROM {@meta};

-- name: insert_jobs (writes)
-- The first id is a parameter. If this read the table, or had RETURNING, SQLite would copy each row to a temporary one.
INSERT INTO {@jobs} (id, phase, run_at, first_run_at, created_at, expires_at, {copied_columns}, payload)
SELECT :first_id + key, CASE WHEN {now} * :from_now + :due <= {now} THEN :phase_if_due ELSE :phase_if_later END,
    {now} * :from_now + :due, {now} * :from_now + :due, {now}, {now} + :expires_in, {copied_values}, value
FROM json_each(:payloads);

-- name: claim_fast (writes)
UPDATE {@jobs}
SET phase = 'processing', attempts = attempts + 1, token = :token, worker_id = :worker_id,
    claimed_at = {now}, claim_expires_at = {now} + visibility_timeout
WHERE id IN (
    SELECT id FROM {@jobs} {by jobs_ready}
    WHERE queue = :queue AND phase = 'ready' AND COALESCE(reason <> :unless_reason, TRUE)
    ORDER BY priority DESC, run_at, id LIMIT CAST(:n AS bigint)
)
-- The rest is `not QueueSnapshot.needs_slow_path()`.
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_scheduled} WHERE queue = :queue AND phase = 'scheduled' AND run_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_processing}
    WHERE queue = :queue AND phase = 'processing' AND claim_expires_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_expiring}
    WHERE queue = :queue AND expires_at <= {now} AND token = 0 AND ended_at IS NULL)
AND NOT EXISTS (SELECT 1 FROM {@vacancies} {by vacancies_due} WHERE queue = :queue AND due_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_fair}
    WHERE queue = :queue AND fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE)
AND NOT EXISTS (SELECT 1 FROM {@gates} WHERE queue = :queue)
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_keyed}
    WHERE queue = :queue AND phase = 'ready' AND concurrency_key IS NOT NULL AND ended_at IS NULL)
RETURNING {usual_columns}, CASE WHEN COALESCE({rare_columns}) IS NOT NULL THEN json_array({rare_columns}) END AS rare;

-- name: claim_one_fast (writes)
-- claim_fast for one job. Unlike `id IN`, `id =` needs no temporary table, which saves a tenth of the time.
UPDATE {@jobs}
SET phase = 'processing', attempts = attempts + 1, token = :token, worker_id = :worker_id,
    claimed_at = {now}, claim_expires_at = {now} + visibility_timeout
WHERE id = (
    SELECT id FROM {@jobs} {by jobs_ready}
    WHERE queue = :queue AND phase = 'ready' AND COALESCE(reason <> :unless_reason, TRUE)
    ORDER BY priority DESC, run_at, id LIMIT 1
)
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_scheduled} WHERE queue = :queue AND phase = 'scheduled' AND run_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_processing}
    WHERE queue = :queue AND phase = 'processing' AND claim_expires_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_expiring}
    WHERE queue = :queue AND expires_at <= {now} AND token = 0 AND ended_at IS NULL)
AND NOT EXISTS (SELECT 1 FROM {@vacancies} {by vacancies_due} WHERE queue = :queue AND due_at <= {now})
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_fair}
    WHERE queue = :queue AND fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE)
AND NOT EXISTS (SELECT 1 FROM {@gates} WHERE queue = :queue)
AND NOT EXISTS (SELECT 1 FROM {@jobs} {by jobs_keyed}
    WHERE queue = :queue AND phase = 'ready' AND concurrency_key IS NOT NULL AND ended_at IS NULL)
RETURNING {usual_columns}, CASE WHEN COALESCE({rare_columns}) IS NOT NULL THEN json_array({rare_columns}) END AS rare;

-- name: lock_ready (locks)
SELECT id, concurrency_key, concurrency_limit FROM {@jobs} {by jobs_ready}
WHERE queue = :queue AND phase = 'ready' AND COALESCE(reason <> :unless_reason, TRUE)
    AND priority >= :priority AND (expires_at IS NULL OR expires_at > :at)
    AND (concurrency_key IS NULL OR (concurrency_key, concurrency_limit) NOT IN (
        SELECT json_extract(value, '$.key'), json_extract(value, '$.limit') FROM json_each(:excluded)))
ORDER BY priority DESC, run_at, id LIMIT CAST(:n AS bigint);

-- name: delete_claimed (writes)
DELETE FROM {@jobs} WHERE id = :id AND token = :token;

-- name: delete_claimed_batch (writes)
DELETE FROM {@jobs} WHERE id {in_ids} AND token = :token RETURNING id + 0, token + 0;

-- name: set_done_batch (writes)
UPDATE {@jobs} SET phase = 'done', token = 0, claim_expires_at = NULL, reason = NULL,
    ended_at = {now}, delete_at = {now} + done_retention, result = NULL
WHERE id {in_ids} AND token = :token RETURNING id + 0, :token;

-- name: extend_lease (writes)
UPDATE {@jobs} SET claim_expires_at = max(claim_expires_at, {now} + :lease) WHERE id = :id AND token = :token;

-- name: page_of_done (reads)
SELECT {job_columns_cut} FROM {@jobs} {by jobs_done}
WHERE queue = :queue AND phase = 'done' AND id > :after ORDER BY id LIMIT CAST(:n AS bigint);
