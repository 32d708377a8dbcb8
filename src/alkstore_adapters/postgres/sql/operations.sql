-- name: oldest_transaction
SELECT pid, CAST(date_part('epoch', clock_timestamp() - xact_start) * 1000000 AS bigint)
FROM pg_catalog.pg_stat_activity
WHERE xact_start IS NOT NULL AND backend_type = 'client backend' AND pid <> pg_backend_pid()
    AND (backend_xid IS NOT NULL OR (backend_xmin IS NOT NULL AND datname = current_database()))
ORDER BY xact_start LIMIT 1;

-- name: current_database
SELECT CAST(current_database() AS text);
