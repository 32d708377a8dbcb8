"""Names, durations, instants and counts."""

import math
from datetime import UTC, datetime, timedelta, timezone

import pytest

from alkstore import InvalidArgument, InvalidName, ReservedName
from tests.support.jobs import TICK, payloads, seconds

pytestmark = pytest.mark.contract(version="1.0.0", adr=3)

YEAR_S = 365 * 86400
NOT_DURATIONS = [math.nan, math.inf, -math.inf, 101 * YEAR_S, -101 * YEAR_S, 10**400, timedelta.max, "5"]


def test_any_other_name_is_its_own_queue(store):
    names = ["a", "A", " a", "a ", "x" * 255, "🐘" * 255, "é", "e\u0301", "a'b\"c;--", "%s %(a)s ? $1 \\"]
    names += ["a\nb", "_", "%", "1", "01", "__alkstore", "__ALKSTORE_x", "x__alkstore_", "x" * 254 + "y"]
    for name in names:
        store.queue(name).enqueue(name)

    assert set(store.queues()) == set(names)
    for name in names:
        [claim] = store.queue(name).claim_batch(10)
        assert (claim.payload, claim.job.queue) == (name, name)


def test_malformed_names_are_refused(store):
    for name in ["", " ", "\t\n", "x" * 256, "a\0b", "a\ud800", None, 7, b"emails"]:
        with pytest.raises(InvalidName):
            store.queue(name)


def test_our_own_prefix_is_reserved(store):
    for name in ["__alkstore_", "__alkstore_outbox:mail"]:
        with pytest.raises(ReservedName):
            store.queue(name)


def test_a_worker_id_that_cannot_be_stored_is_refused_before_claiming(queue):
    job_id = queue.enqueue("x")
    for worker_id in ["a\0b", "\ud800"]:
        with pytest.raises(InvalidArgument):
            queue.claim(worker_id=worker_id)
    assert queue.get_job(job_id).attempts == 0


def test_durations_are_seconds_or_timedeltas_kept_to_the_microsecond(queue, clock):
    for given, meant in [
        (2, seconds(2)),
        (0.000001, TICK),
        (1.000001, seconds(1) + TICK),
        (0.29, timedelta(milliseconds=290)),
        (-1.5, seconds(-1.5)),
        (timedelta(days=36000) + TICK, timedelta(days=36000) + TICK),
    ]:
        assert queue.get_job(queue.enqueue("x", delay=given)).run_at == clock.now() + meant


def test_queue_options_out_of_range_are_refused(store):
    durations = ["visibility_timeout_s", "backoff_base_s", "dead_letter_retention_s", "done_retention_s"]
    refused = [(option, value) for option in durations for value in [*NOT_DURATIONS, -1]]
    refused += [("visibility_timeout_s", 0), ("visibility_timeout_s", timedelta(0))]
    refused += [("max_attempts", value) for value in [0, -1, 1.5, "3", 2**64]]
    for option, value in refused:
        with pytest.raises(InvalidArgument, match=option):
            store.queue("emails", **{option: value})


def test_enqueue_options_out_of_range_are_refused(queue):
    refused = [(option, value) for option in ["delay", "expires"] for value in NOT_DURATIONS]
    refused += [("priority", value) for value in [2**31, -(2**31) - 1, 1.5, "1"]]
    refused += [("max_attempts", value) for value in [0, -1, 1.5, 2**64]]
    refused += [("run_at", value) for value in [datetime.fromisoformat("2040-01-01T00:00"), 5, "2040-01-01"]]
    for option, value in refused:
        with pytest.raises(InvalidArgument, match=option):
            queue.enqueue("x", **{option: value})
        with pytest.raises(InvalidArgument, match=option):
            queue.enqueue_many(["x"], **{option: value})
    assert payloads(queue) == []


def test_a_claim_refuses_bad_durations_and_stays_held(queue):
    queue.enqueue("x")
    claim = queue.claim()
    for value in NOT_DURATIONS:
        with pytest.raises(InvalidArgument):
            claim.retry("error", delay=value)
        with pytest.raises(InvalidArgument):
            claim.release(delay=value)
    for value in [*NOT_DURATIONS, 0, -1]:
        with pytest.raises(InvalidArgument):
            claim.heartbeat(value)
    assert queue.get_job(claim.id) == claim.job
    assert claim.ack()


def test_waits_refuse_bad_durations(queue):
    job_id = queue.enqueue("x", delay=60)
    for value in NOT_DURATIONS:
        with pytest.raises(InvalidArgument):
            queue.claim(timeout=value)
        with pytest.raises(InvalidArgument):
            queue.wait_result(job_id, timeout=value)


def test_instants_go_in_aware_and_come_out_in_utc(queue):
    for instant in [
        datetime(2041, 6, 1, 12, 0, 0, 999999, tzinfo=timezone(timedelta(hours=5, minutes=45))),
        datetime(1969, 12, 31, 23, 59, 59, 1, tzinfo=UTC),
    ]:
        job = queue.get_job(queue.enqueue("x", run_at=instant, expires=60))
        assert job.run_at == instant
        assert {moment.utcoffset() for moment in (job.run_at, job.created_at, job.expires_at)} == {seconds(0)}


def test_a_count_of_zero_or_less_gives_nothing(queue):
    queue.enqueue("x")
    for count in [0, -1]:
        assert queue.claim_batch(count) == []
        assert queue.claim_batch(count, timeout=None) == []
        assert queue.jobs(limit=count) == []
    assert queue.stats().ready == 1


def test_options_are_keyword_only(store, queue):
    for call in [
        lambda: store.queue("emails", dict),
        lambda: queue.enqueue("x", None),
        lambda: queue.claim("w"),
    ]:
        with pytest.raises(TypeError):
            call()


def test_an_unknown_option_is_a_type_error(open_store, store, queue):
    for call in [
        lambda: open_store(colour="red"),
        lambda: store.queue("emails", colour="red"),
        lambda: queue.enqueue("x", colour="red"),
        lambda: queue.enqueue_many(["x"], colour="red"),
    ]:
        with pytest.raises(TypeError, match="colour"):
            call()
