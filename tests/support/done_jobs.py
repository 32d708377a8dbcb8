"""Many done jobs, sooner than claims and acks could make them."""


def copy_job(connection, table, job_id, copies):
    """Add copies of a job, under new ids. `connection` is sqlite3's or psycopg's."""
    names = [column[0] for column in connection.execute(f"SELECT * FROM {table} LIMIT 0").description]
    names.remove("id")
    # Real jobs end at different times, and Postgres would store equal index entries only once.
    values = ("delete_at + n" if name == "delete_at" else name for name in names)
    connection.execute(
        f"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {copies:d})"
        f" INSERT INTO {table} ({', '.join(names)})"
        f" SELECT {', '.join(values)} FROM {table} CROSS JOIN numbers WHERE id = {job_id:d}"
    )


def add_done(database, store, count, queue="q"):
    """One job is claimed and acked, and the rest are copies of it."""
    kept = store.queue(queue, done_retention_s=86_400)
    job_id = kept.enqueue("done", priority=1000)
    claim = kept.claim()
    assert claim.id == job_id
    assert claim.ack()
    with database.connect() as connection:
        copy_job(connection, database.table("jobs"), job_id, count - 1)
