"""A URL as SQLAlchemy renders it opens the database that SQLAlchemy opens."""

from contextlib import closing

import pytest
from sqlalchemy import URL, create_engine, make_url, text

import alkstore
from tests.support.jobs import payloads
from tests.support.postgres import free_port

on_sqlite = pytest.mark.parametrize("engine", ["sqlite"])
on_postgres = pytest.mark.parametrize("engine", ["postgres"])


def ask(store, sql):
    with store.transaction() as tx:
        return tx.execute(sql)


@on_sqlite
@pytest.mark.parametrize("name", ["my app.db", "données.db", "a+b@c#d.db", "100%.db", "my files/app.db"])
def test_a_percent_encoded_path(open_store, tmp_path, name):
    (tmp_path / "my files").mkdir()
    bind = create_engine(URL.create("sqlite", database=str(tmp_path / name), query={"timeout": "30"}))
    with bind.begin() as connection:
        connection.execute(text("CREATE TABLE orders AS SELECT 42"))
    bind.dispose()

    for url in (str(bind.url.set(query={})), str(bind.url), bind.url):
        assert ask(open_store(url), "SELECT * FROM orders") == [(42,)]
    assert list(tmp_path.rglob("*.db")) == [tmp_path / name]


@on_sqlite
def test_a_file_under_the_undecoded_name_still_opens(open_store, tmp_path, caplog):
    open_store(tmp_path / "my%20app.db").queue("emails").enqueue("kept")
    url = f"sqlite:///{tmp_path}/my%20app.db"
    assert payloads(open_store(url).queue("emails")) == ["kept"]
    assert not caplog.messages

    (tmp_path / "my app.db").touch()
    assert payloads(open_store(url).queue("emails")) == ["kept"]
    (warning,) = caplog.messages
    assert "my%20app.db" in warning
    assert "my app.db" in warning


@on_postgres
@pytest.mark.parametrize("scheme", ["postgresql", "postgresql+psycopg"])
def test_options_with_spaces(open_store, database, scheme):
    url = make_url(database.url).set(drivername=scheme)
    url = url.update_query_dict({"options": "-c work_mem=7MB -c test.sum=1+1"})
    for given in (url.render_as_string(hide_password=False), url):
        found = ask(open_store(given), "SELECT current_setting('work_mem'), current_setting('test.sum')")
        assert found == [("7MB", "1+1")]


@on_postgres
def test_a_plus_in_a_url_written_for_libpq_stays_a_plus(open_store, database):
    url = f"{database.url}&options=-c%20test.sum%3D1+1"
    assert ask(open_store(url), "SHOW test.sum") == [("1+1",)]


@on_postgres
@pytest.mark.parametrize("live_first", [True, False])
def test_several_hosts(open_store, own_cluster, live_first):
    hosts = [f"127.0.0.1:{own_cluster.port}", f"127.0.0.1:{free_port()}"]
    query = {"host": hosts if live_first else hosts[::-1]}
    url = URL.create("postgresql+psycopg", "postgres", database="postgres", query=query)
    assert ask(open_store(str(url)), "SHOW port") == [(str(own_cluster.port),)]


@on_postgres
def test_a_password_with_spaces_and_punctuation(open_store, own_cluster):
    password = "a b+c@d/e?f%20g"
    with closing(alkstore.open(own_cluster.url)) as admin, admin.transaction() as tx:
        tx.execute(f"CREATE ROLE shop LOGIN SUPERUSER PASSWORD '{password}'")
        ((rules,),) = tx.execute("SHOW hba_file")
    with open(rules, "w") as file:
        file.write("host all all 127.0.0.1/32 scram-sha-256\n")
    own_cluster.restart()
    url = make_url(own_cluster.url).set(drivername="postgresql+psycopg", username="shop", password=password)

    for given in (url.render_as_string(hide_password=False), url):
        assert ask(open_store(given), "SELECT CAST(current_user AS text)") == [("shop",)]
    with pytest.raises(alkstore.DatabaseError, match=r"password is \*\*\*.*pass engine\.url itself"):
        open_store(str(url))


def test_an_app_takes_the_url_object(tmp_path):
    path = tmp_path / "my app.db"
    with closing(alkstore.App(URL.create("sqlite", database=str(path)))) as app:
        app.open()
    assert path.exists()
