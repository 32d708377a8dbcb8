"""The error tree, the frozen values, and the sync and async twins."""

import enum
import inspect
from datetime import UTC, datetime, timedelta

import pytest

import alkstore
from alkstore.testing import ManualClock
from tests.support.blocking import unwrap

pytestmark = pytest.mark.contract(version="1.0.0", adr=2)

TWINS = ["Store", "Queue", "Claim", "Transaction", "Stream", "Listener", "Lock", "Outbox"]
WITHOUT_IO = {"queue", "stream", "outbox", "transaction", "claims", "subscribe", "lock", "find_jobs"}
ERROR_PARENTS = {
    "AlkstoreError": [Exception],
    "InvalidArgument": [ValueError],
    "InvalidName": [alkstore.InvalidArgument],
    "ReservedName": [alkstore.InvalidArgument],
    "Timeout": [TimeoutError],
    "Busy": [alkstore.DatabaseError],
    **{name: [] for name in ["PayloadTooLarge", "CodecError", "Closed", "DatabaseError"]},
    **{name: [] for name in ["JobFailed", "JobNotFound", "ClaimLost", "LockLost"]},
}


def public_members(cls):
    return {name: member for name, member in inspect.getmembers(cls) if not name.startswith("_")}


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", TWINS)
def test_twins_have_the_same_names_and_arguments(name):
    sync, twin = public_members(getattr(alkstore, name)), public_members(getattr(alkstore, f"Async{name}"))
    assert sync
    assert sync.keys() == twin.keys()
    for member in sync:
        if inspect.isfunction(sync[member]):
            assert parameters(sync[member]) == parameters(twin[member]), member


@pytest.mark.parametrize("name", TWINS)
def test_whatever_does_io_is_awaited(name):
    for member, value in public_members(getattr(alkstore, f"Async{name}")).items():
        if inspect.isfunction(value):
            assert inspect.iscoroutinefunction(value) == (member not in WITHOUT_IO), member


def test_open_and_aopen_take_the_same_arguments():
    assert parameters(alkstore.open) == parameters(alkstore.aopen)


def test_each_api_hands_out_its_own_classes(api, store, queue):
    prefix = "Async" if api == "async" else ""
    queue.enqueue("x")
    claim = queue.claim()
    lock = store.try_lock("report", 60)
    with store.listen("news") as listener, store.transaction() as tx:
        values = [store, queue, claim, tx, store.stream("sales"), listener, lock, store.outbox("mail")]
        for name, value in zip(TWINS, values, strict=True):
            assert isinstance(unwrap(value), getattr(alkstore, prefix + name))


@pytest.mark.contract(version="1.0.0", adr=1)
@pytest.mark.parametrize("name", ERROR_PARENTS)
def test_errors_descend_from_alkstore_error(name):
    assert {alkstore.AlkstoreError, *ERROR_PARENTS[name]} <= set(getattr(alkstore, name).__mro__)


@pytest.mark.contract(version="1.0.0", adr=3)
def test_values_are_frozen_and_states_are_strings(queue):
    job = queue.get_job(queue.enqueue("x"))
    assert isinstance(job, alkstore.Job)
    assert isinstance(job.state, enum.StrEnum)
    assert set(type(job.state)) == {"pending", "processing", "done", "dead"}
    for value, field in [(job, "attempts"), (job, "payload"), (job, "run_at"), (queue.stats(), "ready")]:
        with pytest.raises(AttributeError):
            setattr(value, field, 1)


@pytest.mark.contract(version="1.0.0", adr=3)
def test_a_manual_clock_moves_only_when_advanced():
    start = datetime(2040, 1, 1, tzinfo=UTC)
    clock = ManualClock(start)
    assert clock.now() == start
    clock.advance(1.5)
    clock.advance(timedelta(microseconds=1))
    assert clock.now() == start + timedelta(seconds=1, microseconds=500001)
    with pytest.raises(alkstore.InvalidArgument):
        ManualClock(start.replace(tzinfo=None))
