"""A URL that is a function is asked again when the server refuses its password."""

from contextlib import closing

import pytest

import alkstore
from tests.support.waiting import wait_until

ROLE = "rotating"


class Vault:
    def __init__(self, database, cluster):
        self._database, self._port = database, cluster.port
        self.asked = 0
        self.is_down = False
        self.rotate("first-secret")

    def url(self):
        self.asked += 1
        if self.is_down:
            raise RuntimeError(f"cannot read {self._password}")
        return f"postgresql://{ROLE}:{self._password}@127.0.0.1:{self._port}/postgres"

    def rotate(self, password):
        """Ends the role's sessions too, so that each must log in again."""
        self._database.execute(f"ALTER ROLE {ROLE} PASSWORD '{password}'")
        self._password = password
        sessions = f"FROM pg_stat_activity WHERE usename = '{ROLE}'"
        ended = {pid for pid, _ in self._database.execute(f"SELECT pid, pg_terminate_backend(pid) {sessions}")}
        wait_until(lambda: not ended & {pid for (pid,) in self._database.execute(f"SELECT pid {sessions}")})


@pytest.fixture
def vault(database, cluster):
    if not database.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [ROLE]):
        database.execute(f"CREATE ROLE {ROLE} LOGIN; GRANT CREATE ON DATABASE postgres TO {ROLE}")
        cluster.require_password(ROLE)
    return Vault(database, cluster)


def test_the_pool_logs_in_again(open_store, vault):
    queue = open_store(vault.url).queue("emails")
    queue.enqueue("before")
    assert vault.asked == 1
    vault.rotate("second-secret")
    queue.enqueue("after")
    assert queue.stats().ready == 2


@pytest.mark.parametrize("api", ["sync"])
def test_an_app_logs_in_again(database, vault, api):
    with closing(alkstore.App(vault.url, **database.options, busy_timeout_s=2)) as app:
        app.store.queue("emails").enqueue("before")
        vault.rotate("second-secret")
        app.store.queue("emails").enqueue("after")
        assert app.store.queue("emails").stats().ready == 2


@pytest.mark.parametrize("has_listen_url", [False, True])
def test_the_listener_logs_in_again(open_store, vault, has_listen_url):
    store, sender = open_store(vault.url, listen_url=vault.url() if has_listen_url else None), open_store()
    with closing(store.listen("orders")) as listener:
        vault.rotate("second-secret")

        def hears():
            sender.notify("orders", "hello")
            wake = listener.recv(timeout=0.1)
            return wake is not None and wake.payload == "hello"

        wait_until(hears)


def test_the_renewer_logs_in_again(open_store, database, vault):
    store, expiry = open_store(vault.url), f"SELECT expires_at FROM {database.table('locks')}"
    with store.lock("leader", ttl=1):
        vault.rotate("second-secret")
        before = database.execute(expiry)
        wait_until(lambda: database.execute(expiry) > before, interval=0.05)


def test_a_failing_function_is_asked_seldom_and_its_message_is_not_logged(open_store, vault, caplog):
    queue = open_store(vault.url, busy_timeout_s=1.5).queue("emails")
    vault.is_down = True
    vault.rotate("second-secret")
    with pytest.raises(alkstore.Busy, match="password authentication failed"):
        queue.enqueue("refused")
    assert 2 <= vault.asked <= 4
    assert caplog.text.count("the URL function failed with RuntimeError") == 1
    assert "secret" not in caplog.text

    vault.is_down = False
    assert queue.enqueue("accepted")
