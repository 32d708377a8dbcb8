"""Databases that cannot hold all of Unicode."""

import itertools
from contextlib import closing

import pytest

import alkstore
from alkstore import InvalidName
from tests.support.databases import PostgresDatabase
from tests.support.waiting import in_background

NUMBERS = itertools.count()
ESCAPED = r"\u0141ukasz"


@pytest.fixture
def encoding():
    return "LATIN1"


@pytest.fixture
def database(database, cluster, encoding):
    name = f"encoded_{next(NUMBERS)}"
    admin = database.connect(autocommit=True)
    admin.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    with closing(PostgresDatabase(cluster.url.removesuffix("postgres") + name)) as encoded:
        yield encoded
    admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize("api", ["sync"])
def test_a_handlers_error_is_recorded_and_its_neighbours_finish(database, api):
    with closing(alkstore.App(database.url, **database.options)) as app:

        @app.task(name="greet", max_attempts=1)
        def greet(name: str) -> str:
            if name == "Łukasz":
                raise ValueError(f"{name} Müller")
            return name

        failing, *others = [greet.enqueue(name) for name in ("Łukasz", "Żaneta", "José", "雪")]
        in_background(app.run_worker, burst=True).result()

        assert [handle.result(timeout=0) for handle in others] == ["Żaneta", "José", "雪"]
        assert f"ValueError: {ESCAPED} Müller" in app.store.queue("default").get_job(failing.id).last_error


@pytest.mark.parametrize("options", [{}, {"concurrency_key": "key"}])
def test_a_claims_error_and_worker_id_are_escaped(store, options):
    queue = store.queue("emails")
    job_id = queue.enqueue("work", **options)
    claim = queue.claim(worker_id="Łukasz")
    assert queue.get_job(job_id).worker_id == ESCAPED
    assert claim.fail("Łukasz Müller")
    assert queue.get_job(job_id).last_error == f"{ESCAPED} Müller"


def test_a_long_error_keeps_both_ends_within_the_limit(store):
    queue = store.queue("emails")
    job_id = queue.enqueue("work")
    assert queue.claim().fail("first " + "Ł" * 3000 + " last")
    error = queue.get_job(job_id).last_error
    assert (error[:6], error[-5:]) == ("first ", " last")
    assert len(error) < 6 * 3000


def test_payloads_and_results_hold_any_text(store):
    value, queue = {"Łukasz": ["雪", "🙂"]}, store.queue("café", done_retention_s=60)
    ids = [queue.enqueue(value), *queue.enqueue_many([value])]
    for claim in queue.claim_batch(2):
        assert claim.payload == value
        assert claim.ack(result=value)
    assert [queue.wait_result(job_id, timeout=0) for job_id in ids] == [value, value]

    store.stream("orders").publish(value)
    assert [event.payload for event in store.stream("orders").read_since(0)] == [value]
    assert store.schedule("nightly", "@every 1h", "café", value).payload == value
    with closing(store.listen("orders")) as listener:
        store.notify("orders", value)
        assert listener.recv(timeout=10).payload == value


def test_a_name_or_key_that_does_not_fit_is_refused_by_name(store):
    queue = store.queue("emails")
    for refused in (
        lambda: store.queue("Łukasz").enqueue(1),
        lambda: store.queue("Łukasz").claim(),
        lambda: queue.enqueue(1, unique_key="Łukasz"),
        lambda: queue.enqueue(1, concurrency_key="Łukasz"),
        lambda: store.stream("Łukasz").publish(1),
        lambda: store.stream("orders").publish(1, key="Łukasz"),
        lambda: store.try_lock("Łukasz", 30),
        lambda: store.rate_delay("Łukasz", 1, 1),
        lambda: store.schedule("Łukasz", "@every 1h", "emails"),
    ):
        with pytest.raises(InvalidName, match=r"Łukasz.*LATIN1"):
            refused()


def test_a_refused_key_leaves_the_callers_transaction_usable(store, connect):
    queue, caller = store.queue("emails"), connect()
    queue.enqueue("kept", tx=caller)
    with pytest.raises(InvalidName):
        queue.enqueue("refused", tx=caller, unique_key="Łukasz")
    caller.commit()
    assert [job.payload for job in queue.jobs()] == ["kept"]


@pytest.mark.parametrize("api", ["sync"])
@pytest.mark.parametrize(
    ("encoding", "kept"),
    [("LATIN2", "Ł"), ("WIN1252", "€"), ("KOI8R", "ж"), ("EUC_JP", "雪"), ("EUC_KR", "한"), ("EUC_CN", "雪")],
)
def test_an_error_with_any_character_is_recorded(store, kept):
    characters = "".join(chr(code) for code in range(0x80, 0x10100) if not 0xD800 <= code <= 0xDFFF)
    errors = [kept + characters[start : start + 500] for start in range(0, len(characters), 500)]
    queue = store.queue("emails")
    ids = queue.enqueue_many(errors)
    for job_id, error in zip(ids, errors, strict=True):
        assert queue.claim().fail(error)
        assert queue.get_job(job_id).last_error.startswith(kept)
