-- name: oldest_transaction (reads)
SELECT pid, CAST(date_part('epoch', clock_timestamp() - xact_start) * 1000000 AS bigint)
FROM pg_catalog.pg_stat_activity
WHERE xact_start IS NOT NULL AND backend_type = 'client backend' AND pid <> pg_backend_pid()
    AND (backend_xid IS NOT NULL OR (backend_xmin IS NOT NULL AND datname = current_database()))
ORDER BY xact_start LIMIT 1;

-- name: oldest_prepared_transaction (reads)
SELECT quote_literal(gid), CAST(date_part('epoch', clock_timestamp() - prepared) * 1000000 AS bigint)
FROM pg_catalog.pg_prepared_xacts ORDER BY prepared LIMIT 1;

-- name: sees_all_sessions (reads)
SELECT CAST(pg_has_role('pg_read_all_stats', 'USAGE') AS integer), quote_ident(current_user);

-- name: database_identity (reads)
-- Any role may call these, so they cannot fail in a caller's transaction.
SELECT CAST(current_database() AS text), current_setting('port'), CASE WHEN NOT pg_is_in_recovery()
    THEN to_char(pg_postmaster_start_time() AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US "UTC"') END;
