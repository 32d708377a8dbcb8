"""The database goes away under a running dashboard."""

import alkstore
from alkstore.dashboard import create_app
from tests.support.waiting import wait_until


def test_health_fails_when_the_file_is_deleted(visit, sqlite_database):
    with alkstore.open(sqlite_database.url) as store:
        visitor = visit(create_app(store))
        assert visitor.get("/health").status == 200

        sqlite_database.path.unlink()

        wait_until(lambda: visitor.get("/health").status == 503, interval=0.05)
        assert (visitor.get("/").status, visitor.get("/metrics").status) == (503, 503)


def test_health_fails_while_the_server_is_down(visit, own_cluster):
    with alkstore.open(own_cluster.url, busy_timeout_s=1) as store:
        visitor = visit(create_app(store))
        assert visitor.get("/health").status == 200

        own_cluster.stop()
        assert (visitor.get("/health").status, visitor.get("/").status) == (503, 503)

        own_cluster.start()
        wait_until(lambda: visitor.get("/health").status == 200, interval=0.05)


def test_it_recovers_when_the_file_is_moved_away_and_back(visit, sqlite_database):
    with alkstore.open(sqlite_database.url) as store:
        store.queue("emails").enqueue(1)
        visitor = visit(create_app(store))
        elsewhere = sqlite_database.path.rename(sqlite_database.path.with_name("elsewhere"))
        wait_until(lambda: visitor.get("/health").status == 503, interval=0.05)
        assert visitor.get("/").status == 503
        assert not sqlite_database.path.exists()

        elsewhere.rename(sqlite_database.path)

        assert visitor.get("/").rows[0][1] == "1"


def test_a_store_that_its_owner_closed_is_not_opened_again(visit, store):
    visitor = visit(create_app(store))
    store.close()

    assert visitor.get("/health").status == 503
