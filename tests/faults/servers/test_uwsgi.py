"""uWSGI loads the application, and then forks its workers from C, by default with none of Python's fork hooks."""

import itertools

import pytest

from tests.support.waiting import wait_until

WORKERS = 4
UWSGI = [
    *("-c", "import sys, pyuwsgi; pyuwsgi.run(sys.argv[1:])"),
    *("--http-socket=fd://{socket}", "--module=application", "--need-app", "--disable-logging"),
    *("--master", f"--processes={WORKERS}", "--enable-threads"),
]


def ask_every_worker(server, name):
    """The replies by number, once each worker has given one."""
    replies, numbers = [], itertools.count()

    def all_have_answered():
        replies.extend(server.ask_many(name, itertools.islice(numbers, 40)))
        return len({process for process, _ in replies}) == WORKERS

    wait_until(all_have_answered)
    return replies


@pytest.mark.parametrize(
    "options", [[], ["--threads=4"], ["--py-call-osafterfork"]], ids=["no hooks", "threads", "the child's hook alone"]
)
def test_each_worker_enqueues_and_listens_on_connections_of_its_own(serve, database, options):
    server = serve([*UWSGI, *options])

    ids = [job_id for _, job_id in ask_every_worker(server, "enqueue")]
    echoes = [payload for _, payload in ask_every_worker(server, "echo")]

    stored = dict(database.execute(f"SELECT id, payload FROM {database.table('jobs')} WHERE queue = 'jobs'"))
    assert stored == {job_id: str(number) for number, job_id in enumerate(ids)}
    assert echoes == list(range(len(echoes)))
    assert "Traceback" not in server.log


@pytest.mark.parametrize("first_call", ["yield_in_a_transaction", "echo"])
def test_any_call_may_be_a_workers_first(serve, first_call):
    server = serve(UWSGI)

    values = [value for _, value in ask_every_worker(server, first_call)]

    assert len(set(values)) == len(values)
    assert "Traceback" not in server.log


@pytest.mark.parametrize("engine", ["sqlite"])
def test_a_worker_forked_in_a_transaction_refuses_the_file_and_names_the_setting(serve):
    server = serve(UWSGI, at_start="in a transaction")

    with pytest.raises(AssertionError, match=r"^Closed\(.*set lazy-apps"):
        server.ask("enqueue")


@pytest.mark.parametrize("engine", ["sqlite"])
def test_workers_claim_under_their_own_names_and_tokens(serve, database):
    server = serve(UWSGI)
    server.ask("enqueue_many", 5000)

    claims = ask_every_worker(server, "claim")

    assert [worker_id.rpartition(":")[2] for _, worker_id in claims] == [str(process) for process, _ in claims]
    tokens = database.execute(f"SELECT DISTINCT token FROM {database.table('jobs')} WHERE token <> 0")
    assert len(tokens) == len(claims)
