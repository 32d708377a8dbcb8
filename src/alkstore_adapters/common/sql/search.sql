-- Searching the jobs. :index picks one branch of each UNION, and the database skips the others without reading a row.

-- name: span_of_newest (reads)
SELECT count(*), min(id), max(id) FROM (
    SELECT id FROM (SELECT id FROM {@jobs} WHERE :index = 'all'
        AND id BETWEEN :low AND :high ORDER BY id DESC LIMIT CAST(:n AS bigint)) AS every
    UNION ALL SELECT id FROM (SELECT id FROM {@jobs} {by jobs_dead} WHERE :index = 'dead'
        AND queue = :index_queue AND phase = 'dead'
        AND id BETWEEN :low AND :high ORDER BY id DESC LIMIT CAST(:n AS bigint)) AS dead
    UNION ALL SELECT id FROM (SELECT id FROM {@jobs} {by jobs_done} WHERE :index = 'done'
        AND queue = :index_queue AND phase = 'done'
        AND id BETWEEN :low AND :high ORDER BY id DESC LIMIT CAST(:n AS bigint)) AS done
    -- This index is not in the order of ids. The `+ 0` keeps the planner from preferring one that is.
    UNION ALL SELECT id FROM (SELECT id FROM {@jobs} {by jobs_processing} WHERE :index = 'processing'
        AND queue = :index_queue AND phase = 'processing'
        AND id + 0 BETWEEN :low AND :high ORDER BY id + 0 DESC LIMIT CAST(:n AS bigint)) AS processing
) AS ids;

-- name: span_of_oldest (reads)
SELECT count(*), min(id), max(id) FROM (
    SELECT id FROM (SELECT id FROM {@jobs} WHERE :index = 'all'
        AND id BETWEEN :low AND :high ORDER BY id LIMIT CAST(:n AS bigint)) AS every
    UNION ALL SELECT id FROM (SELECT id FROM {@jobs} {by jobs_dead} WHERE :index = 'dead'
        AND queue = :index_queue AND phase = 'dead'
        AND id BETWEEN :low AND :high ORDER BY id LIMIT CAST(:n AS bigint)) AS dead
    UNION ALL SELECT id FROM (SELECT id FROM {@jobs} {by jobs_done} WHERE :index = 'done'
        AND queue = :index_queue AND phase = 'done'
        AND id BETWEEN :low AND :high ORDER BY id LIMIT CAST(:n AS bigint)) AS done
    UNION ALL SELECT id FROM (SELECT id FROM {@jobs} {by jobs_processing} WHERE :index = 'processing'
        AND queue = :index_queue AND phase = 'processing'
        AND id + 0 BETWEEN :low AND :high ORDER BY id + 0 LIMIT CAST(:n AS bigint)) AS processing
) AS ids;

-- name: ids_by_walking (reads)
SELECT id FROM {@jobs} WHERE id BETWEEN :low AND :high
    AND (CAST(:queue AS text) IS NULL OR queue = :queue) AND {position}(CAST(:phases AS text), phase) > 0;

-- name: ids_by_index (reads)
-- It reads all of the queue's jobs in this state, and no others. A parked job is in the branch of its first key.
SELECT id FROM (
    SELECT id FROM {@jobs} {by jobs_ready} WHERE :index = 'pending' AND queue = :queue AND phase = 'ready'
    UNION ALL SELECT id FROM {@jobs} {by jobs_scheduled} WHERE :index = 'pending' AND queue = :queue AND phase = 'scheduled'
    UNION ALL SELECT id FROM {@jobs} {by jobs_keyed} WHERE :index = 'pending' AND queue = :queue AND phase = 'parked'
        AND concurrency_key IS NOT NULL AND ended_at IS NULL
    UNION ALL SELECT id FROM {@jobs} {by jobs_sequence} WHERE :index = 'pending' AND queue = :queue AND phase = 'parked'
        AND concurrency_key IS NULL AND sequence_key IS NOT NULL AND (ended_at IS NULL OR (halts AND phase = 'dead'))
    UNION ALL SELECT id FROM {@jobs} {by jobs_fair} WHERE :index = 'pending' AND queue = :queue AND phase = 'parked'
        AND concurrency_key IS NULL AND sequence_key IS NULL AND fair_key IS NOT NULL AND blocked IS NOT TRUE
    UNION ALL SELECT id FROM {@jobs} {by jobs_processing} WHERE :index = 'processing' AND queue = :queue AND phase = 'processing'
    UNION ALL SELECT id FROM {@jobs} {by jobs_dead} WHERE :index = 'dead' AND queue = :queue AND phase = 'dead'
) AS ids WHERE id + 0 BETWEEN :low AND :high ORDER BY id * CAST(:direction AS bigint) LIMIT CAST(:n AS bigint);

-- name: search_candidates (reads)
-- It must keep every job that `search.matches` accepts, and may keep others. {position} finds literal text.
SELECT id, {size}(payload) + COALESCE({size}(result), 0) + COALESCE({size}(history), 0)
    + COALESCE({size}(last_error), 0) + COALESCE({size}(meta), 0)
FROM (
    SELECT * FROM {@jobs} WHERE :index = 'all' AND id BETWEEN :low AND :high
    UNION ALL SELECT * FROM {@jobs} WHERE :index = 'ids' AND id {in_ids}
    UNION ALL SELECT * FROM {@jobs} {by jobs_dead}
        WHERE :index = 'dead' AND queue = :index_queue AND phase = 'dead' AND id BETWEEN :low AND :high
    UNION ALL SELECT * FROM {@jobs} {by jobs_done}
        WHERE :index = 'done' AND queue = :index_queue AND phase = 'done' AND id BETWEEN :low AND :high
    UNION ALL SELECT * FROM {@jobs} {by jobs_processing}
        WHERE :index = 'processing' AND queue = :index_queue AND phase = 'processing' AND id + 0 BETWEEN :low AND :high
) AS job
WHERE (CAST(:queue AS text) IS NULL OR queue = :queue)
    AND (CAST(:phases AS text) IS NULL OR {position}(:phases, phase) > 0)
    AND (CAST(:since AS bigint) IS NULL OR COALESCE(ended_at, created_at) >= :since)
    AND (CAST(:until AS bigint) IS NULL OR COALESCE(ended_at, created_at) < :until)
    AND (CAST(:task AS text) IS NULL OR task = :task OR source IS NULL)
    AND (CAST(:key AS text) IS NULL OR {position}({job_keys}, :key) > 0)
    AND (CAST(:error_type AS text) IS NULL OR {position}(error_type, :error_type) > 0)
    AND (CAST(:in_meta AS text) IS NULL OR {position}(meta, :in_meta) > 0)
    AND (CAST(:in_payload AS text) IS NULL OR {position}(payload, :in_payload) > 0)
    AND (CAST(:text_in_payload AS text) IS NULL OR {position}(payload, :text_in_payload) > 0
        OR {position}(last_error, CAST(:text_in_error AS text)) > 0);

-- name: read_found (reads)
SELECT {job_columns} FROM {@jobs} WHERE id {in_ids} ORDER BY id;

-- name: lock_found (locks)
SELECT {job_columns} FROM {@jobs} WHERE id {in_ids} ORDER BY id {for_update};
