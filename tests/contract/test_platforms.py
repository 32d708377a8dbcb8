"""What is asked of SQLite's library, and of the disk beneath it."""

import sqlite3

import pytest

import alkstore

pytestmark = [pytest.mark.contract(version="1.1.0", adr=23), pytest.mark.parametrize("engine", ["sqlite"])]


@pytest.mark.parametrize(("options", "at_commit"), [({}, 1), ({"synchronous": "normal"}, 0)])
def test_syncs_are_asked_to_flush_the_drives_cache(open_store, options, at_commit):
    with open_store(**options).transaction() as tx:
        assert tx.execute("PRAGMA fullfsync") == [(at_commit,)]
        assert tx.execute("PRAGMA checkpoint_fullfsync") == [(1,)]


def test_an_old_sqlite_is_refused_before_a_file_is_made(open_store, database, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")

    with pytest.raises(alkstore.DatabaseError, match=r"SQLite 3\.34\.1.*3\.35 or later"):
        open_store()
    assert not database.path.exists()


def test_a_sqlite_without_json_is_refused_before_a_file_is_made(open_store, database, monkeypatch):
    connect = sqlite3.connect

    def without_json(*args, **kwargs):
        connection = connect(*args, **kwargs)
        # A table hides the function of its name, so a call fails as it does where JSON was left out.
        connection.execute("CREATE TEMP TABLE json_each (hidden)")
        return connection

    monkeypatch.setattr(sqlite3, "connect", without_json)

    with pytest.raises(alkstore.DatabaseError, match=r"without JSON.*3\.38"):
        open_store()
    assert not database.path.exists()
