-- name: take_unhindered
UPDATE {@jobs}
SET {claiming}, claimed_at = {now}, claim_expires_at = {now} + visibility_timeout
WHERE id IN (SELECT id FROM {ready_jobs} AND {wanted} {in_claim_order} {limit}) AND {unhindered}
RETURNING {job_columns};

-- name: job_as_json
-- One blob, which a borrowed connection's text factory and converters leave alone.
CAST(json_array({job_columns}) AS BLOB)

-- name: unloaded_job_as_json
CAST(json_array({job_columns_unloaded}) AS BLOB)

-- name: keep_held
UPDATE {@jobs} SET claim_expires_at = max(claim_expires_at, {now} + :lease) WHERE id = :id AND token = :token;
