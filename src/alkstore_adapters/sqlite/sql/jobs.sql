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

-- name: last_id_given
(SELECT max(job_id_floor, COALESCE((SELECT max(id) FROM {@jobs}), 0)) FROM {@meta})

-- name: insert_one
INSERT INTO {@jobs} (id, {drafted_columns}, payload) VALUES ({last_id_given} + 1, {drafted}, :payload)

-- name: insert_jobs
INSERT INTO {@jobs} (id, {drafted_columns}, payload)
SELECT {last_id_given} + {payload_number}, {drafted}, value FROM {each_payload} RETURNING id + 0;
