-- name: take_unhindered
UPDATE {@jobs}
SET {claiming}, claimed_at = {now}, claim_expires_at = {now} + visibility_timeout
WHERE id IN (SELECT id FROM {ready_jobs} AND {wanted} {in_claim_order} {limit}) AND {unhindered}
RETURNING {job_columns};

-- name: get_job
-- One blob of JSON, which a borrowed connection's text factory and converters leave alone.
SELECT CAST(json_array({job_columns}) AS BLOB) FROM {@jobs} WHERE id = :id AND queue = :queue;

-- name: keep_held
UPDATE {@jobs} SET claim_expires_at = max(claim_expires_at, {now} + :lease) WHERE id = :id AND token = :token;
