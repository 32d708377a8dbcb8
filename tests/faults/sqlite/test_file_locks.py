"""POSIX drops all of a process's locks on a file when it closes any descriptor of that file."""

import sqlite3
from contextlib import closing


def try_to_write(parent, path):
    with closing(sqlite3.connect(path, timeout=0)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorname
        return "allowed"


def test_a_second_store_does_not_drop_the_first_ones_write_lock(open_store, database, children):
    first = open_store()
    with first.transaction() as tx:
        job_id = first.queue("jobs").enqueue("work", tx=tx)

        second = open_store()
        assert second.queue("jobs").get_job(job_id) is None
        second.close()

        assert children.run(try_to_write, database.path) == "SQLITE_BUSY"
    assert children.run(try_to_write, database.path) == "allowed"
    assert first.queue("jobs").claim().id == job_id
