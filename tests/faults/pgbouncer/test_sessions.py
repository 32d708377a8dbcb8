"""Behind a pooler a session belongs to everyone, so we may neither rely on it nor leave anything in it."""

from contextlib import closing

import pytest

from alkstore import App
from tests.support.pgbouncer import SERVER_CONNECTIONS

STATE = """
SELECT name FROM pg_prepared_statements
UNION ALL SELECT name FROM pg_settings
    WHERE source = 'session' AND name NOT IN ('search_path', 'application_name', 'client_encoding')
UNION ALL SELECT pg_listening_channels()
UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


def test_one_connection_of_ours_moves_between_sessions(open_store):
    store, sessions = open_store(pool_size=1), set()
    for _ in range(SERVER_CONNECTIONS):
        with store.transaction() as tx:
            sessions.update(tx.execute("SELECT pg_backend_pid()"))
    assert len(sessions) > 1


def test_nothing_is_left_in_any_session_even_through_the_callers_connection(live_store, connect, database):
    queue, stream, caller = live_store.queue("emails"), live_store.stream("orders"), connect(prepare_threshold=5)
    for number in range(12):  # with its default threshold, psycopg prepares a statement on its sixth use
        queue.enqueue(number, tx=caller, unique_key="key", concurrency_key="key")
        stream.publish(number, tx=caller)
        caller.commit()
        assert queue.claim().ack()
        assert stream.head() == number + 1
        assert live_store.try_lock("leader", 30).release()

    # Each open transaction pins another session.
    for _ in range(2 * SERVER_CONNECTIONS):
        assert database.connect().execute(STATE).fetchall() == []


@pytest.mark.parametrize("api", ["sync"])
def test_the_poolers_alias_for_a_database_is_that_database(database, connect):
    app = App()
    with closing(app), app.override(database.url, **database.options):
        caller = connect()
        job_id = app.store.queue("emails").enqueue("x", tx=caller)
        caller.commit()
        assert app.store.queue("emails").claim().id == job_id
