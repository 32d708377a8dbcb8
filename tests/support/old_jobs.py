"""Jobs as 1.0.0 writes them, loaded quickly with SQL."""


def add_old_jobs(database, count, payload, queue="old"):
    database.execute(
        f"""
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
        INSERT INTO {database.table("jobs")} (queue, phase, priority, max_attempts, visibility_timeout, backoff_base,
            done_retention, created_at, run_at, first_run_at, payload)
        SELECT '{queue}', 'ready', 0, 3, 300000000, 1000000, 0, n, n, n, {database.placeholder} FROM numbers
        """,
        [payload],
    )
