"""The file belongs to the application, and may hold another queue library's tables too."""

NOT_OURS = r"SELECT * FROM sqlite_master WHERE tbl_name NOT LIKE '\_\_alkstore\_%' ESCAPE '\' ORDER BY name"
TABLES = ["jobs", "_honker_live", "_honker_dead"]


def snapshot(database):
    queries = [NOT_OURS, "PRAGMA user_version", "PRAGMA application_id"]
    return [database.execute(query) for query in queries + [f"SELECT * FROM {table}" for table in TABLES]]


def test_nothing_but_our_own_tables_is_touched(open_store, database, clock):
    for table in TABLES:
        database.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY AUTOINCREMENT, payload TEXT)")
        database.execute(f"INSERT INTO {table} (payload) VALUES ('theirs')")
    database.execute("PRAGMA user_version = 77")
    database.execute("PRAGMA application_id = 1234")
    before = snapshot(database)

    store = open_store(clock=clock)
    queue = store.queue("jobs", dead_letter_retention_s=1)
    queue.enqueue_many(range(3))
    assert queue.claim().ack()
    assert queue.claim().fail("broken")
    clock.advance(60)
    store.maintain()
    assert queue.purge("pending") == 1
    store.close()

    assert snapshot(database) == before
