-- name: recheck_new_member (writes)
-- A job that joins behind another needs no recheck, because the other's end will write one. Postgres always writes
-- it, since there the other job could end before this one is committed.
INSERT INTO {@vacancies} (queue, concurrency_key, job_id, token, due_at) SELECT :queue, :key, :id, 0, :due_at
WHERE NOT EXISTS (
    SELECT 1 FROM {@jobs} {by jobs_sequence}
    WHERE queue = :queue AND sequence_key = :key AND (ended_at IS NULL OR (halts AND phase = 'dead')) AND id < :id
);
