"""`App(tx=...)`: the transaction of a task's write that names none."""

import pytest

from alkstore import App, InvalidArgument, current_job
from tests.support.blocking import unwrap

pytestmark = pytest.mark.contract(version="1.1.0", adr=35)


@pytest.fixture
def current():
    """What the app's function returns: the last item."""
    return [None]


@pytest.fixture
def app(make_app, current):
    app = make_app(tx=lambda: unwrap(current[-1]))
    app.open()
    return app


@pytest.fixture
def note(task):
    return task(name="note")(lambda text: text)


def texts(app):
    return [job.payload["kwargs"]["text"] for job in app.store.queue("default").jobs()]


def test_an_enqueue_joins_it(app, note, twin, current, connect):
    current.append(connection := connect())
    for outcome in ("rollback", "commit"):
        twin(note).enqueue(outcome)
        twin(note.using(priority=1)).enqueue_many([{"text": outcome}])
        getattr(connection, outcome)()
    assert texts(app) == ["commit", "commit"]


def test_with_none_from_the_function_a_job_commits_by_itself(app, note, twin):
    twin(note).enqueue("alone")
    assert texts(app) == ["alone"]


def test_using_none_opts_out(app, note, twin, current, connect):
    current.append(connection := connect())
    twin(note.using(tx=None).using(priority=1)).enqueue("alone")
    connection.rollback()
    assert texts(app) == ["alone"]


def test_a_transaction_that_is_named_wins(app, note, twin, current, connect):
    current.append(connect())
    named = connect()
    twin(note.using(tx=unwrap(named)).using(tx=None)).enqueue("named")
    assert texts(app) == []
    named.commit()
    assert texts(app) == ["named"]


def test_a_signal_and_a_cancel_join_it(app, twin, current, connect):
    handle = app.task(name="wait")(lambda: current_job().receive("go")).enqueue()
    current.append(connection := connect())
    assert twin(handle).send("go", "lost")
    assert twin(handle).cancel()
    connection.rollback()

    assert twin(handle).send("go", "kept", tx=None)
    app.drain()
    assert handle.result() == "kept"


def test_a_workflows_children_do_not_join_it(app, note, drain, current):
    parent = app.task(name="parent")(lambda: len(current_job().spawn("all", note, [{"text": "child"}]))).enqueue()
    current.append("not a transaction")
    assert (drain(), parent.result()) == (2, 1)


def test_it_must_be_a_function():
    with pytest.raises(InvalidArgument, match="function that returns the transaction"):
        App(tx="session")
