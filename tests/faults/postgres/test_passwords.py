"""A password in the URL reaches no message, traceback, log line or repr."""

import logging
import socket
import traceback

import pytest

import alkstore
from tests.support.waiting import start_waiting

PASSWORD = "open-sesame"

BAD_URLS = {
    "refused": "postgresql://postgres:{password}@127.0.0.1:{closed}/postgres",
    "as a parameter": "postgresql://postgres@127.0.0.1:{closed}/postgres?password={password}",
    "with a driver": "postgresql+psycopg://postgres:{password}@127.0.0.1:{closed}/postgres",
    "no such database": "postgresql://postgres:{password}@127.0.0.1:{port}/missing",
    "no such parameter": "postgresql://postgres:{password}@127.0.0.1:{port}/postgres?nonsense=1",
    "bad escape": "postgresql://postgres:{password}%zz@127.0.0.1:{port}/postgres",
    "unescaped space": "postgresql://postgres:{password} x@127.0.0.1:{closed}/postgres",
    "unclosed bracket": "postgresql://postgres:{password}@[::1:{closed}/postgres",
    "misspelt scheme": "postgress://postgres:{password}@127.0.0.1:{port}/postgres",
}


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize("mistake", BAD_URLS)
def test_a_failed_open(open_store, cluster, closed_port, caplog, mistake):
    caplog.set_level(logging.DEBUG)
    url = BAD_URLS[mistake].format(password=PASSWORD, port=cluster.port, closed=closed_port)

    with pytest.raises(alkstore.AlkstoreError) as caught:
        open_store(url, busy_timeout_s=0.05)

    assert PASSWORD not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_an_outage(open_store, database, cluster, caplog):
    caplog.set_level(logging.DEBUG)
    store = open_store(database.url.replace("postgres@", f"postgres:{PASSWORD}@"), busy_timeout_s=0.3)
    queue = store.queue("jobs")
    waiter = start_waiting(queue.claim, timeout=None)

    cluster.stop()
    with pytest.raises(alkstore.Busy) as busy:
        queue.enqueue("work")
    store.close()
    with pytest.raises(alkstore.Closed) as closed:
        waiter.result()

    shown = [*traceback.format_exception(busy.value), *traceback.format_exception(closed.value)]
    assert PASSWORD not in "".join([*shown, caplog.text, repr(store), repr(queue)])
