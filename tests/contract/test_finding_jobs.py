"""`store.find_jobs`: what each filter means, and what the bulk changes touch."""

from datetime import timedelta

import pytest

import alkstore

pytestmark = pytest.mark.contract(version="1.1.0", adr=28)


def ids(found):
    return [job.id for job in found]


def call(task, **kwargs):
    return {"task": task, "kwargs": kwargs}


def kill(queue, payload, error="no", **options):
    job_id = queue.enqueue(payload, priority=100, **options)
    queue.claim().fail(error)
    return job_id


def test_queue_and_state(store):
    mail, sms = (store.queue(name, done_retention_s=60) for name in ("mail", "sms"))
    dead = [kill(mail, 0), kill(sms, 0), kill(mail, 0)]
    done = mail.enqueue(0)
    mail.claim().ack()
    running = sms.enqueue(0)
    sms.claim()
    pending = [mail.enqueue(0), sms.enqueue(0, delay=60)]
    assert ids(store.find_jobs()) == [*dead, done, running, *pending][::-1]
    assert ids(store.find_jobs(state="dead")) == dead[::-1]
    assert ids(store.find_jobs(state="done")) == [done]
    assert ids(store.find_jobs(state="processing")) == [running]
    assert ids(store.find_jobs(state=alkstore.JobState.PENDING)) == pending[::-1]
    assert ids(store.find_jobs(queue="sms")) == [pending[1], running, dead[1]]
    assert ids(store.find_jobs(queue="sms", state="dead")) == [dead[1]]
    assert (store.find_jobs().count(), store.find_jobs(queue="sm").count()) == (7, 0)


def test_args_and_meta_are_equal_as_json(store, queue):
    values = [4711, 47110, "4711", 4711.5, True, 1, None, 0, False, "Zoë", 10**20]
    plain = [queue.enqueue({"order": value}, meta={"m": value}) for value in values]
    tasks = queue.enqueue_many([call("charge", order=value) for value in values])
    queue.enqueue_many([{"nested": {"order": 4711}}, [{"order": 4711}], '"order":4711', {"my_order": 4711}])
    for value, plain_id, task_id in zip(values, plain, tasks, strict=True):
        assert ids(store.find_jobs(args={"order": value})) == [task_id, plain_id], value
        assert ids(store.find_jobs(meta={"m": value})) == [plain_id], value
    assert ids(store.find_jobs(args={"order": 4711.0}, task="charge")) == [tasks[0]]
    assert ids(store.find_jobs(args={"order": 4711, "other": None})) == []
    assert ids(store.find_jobs(args={"task": "charge"})) == []
    nested = queue.enqueue({"to": {"a": [1, True], "b": 2}})
    assert ids(store.find_jobs(args={"to": {"b": 2, "a": [1, True]}})) == [nested]
    assert ids(store.find_jobs(args={"to": {"b": 2, "a": [1, 1]}})) == []


def test_text_is_literal_and_as_a_person_reads_it(store, queue):
    texts = ["Zoë", "100%", "a_b", "C:\\temp", 'say "hi"', "it's; --", "山田 👩‍💻", "two\nlines", "$1 :queue ?"]
    in_payload = queue.enqueue_many([{"note": f"<{text}>"} for text in texts])
    in_error = [kill(queue, None, f"<{text}>") for text in texts]
    queue.enqueue_many(["zoë", "Zoe", "1000", "axb", "\u4711"])
    for text, one, other in zip(texts, in_payload, in_error, strict=True):
        assert ids(store.find_jobs(text=text)) == [other, one], text
    order = queue.enqueue({"order": 4711, "paid": True})
    for text in ("4711", '"order":4711', '"order": 4711, "paid"'):
        assert ids(store.find_jobs(text=text)) == [order], text
    assert ids(store.find_jobs(text='say \\"hi\\"')) == [in_payload[4]]
    assert ids(store.find_jobs(text="u00eb")) == ids(store.find_jobs(text="a\0b")) == []


@pytest.mark.parametrize("option", ["order_key", "debounce_key", "fair_key"])
def test_key_matches_order_debounce_and_fair_keys_as_they_were_given(store, queue, option):
    wanted, *_ = (queue.enqueue(0, **{option: key}) for key in ("acme", "acme2", "the acme"))
    assert ids(store.find_jobs(key="acme")) == [wanted]
    assert store.find_jobs(key="acme").count() == 1


def test_key_and_error_type(store, queue):
    unique, limited = queue.enqueue(0, unique_key="acme"), queue.enqueue(0, concurrency_key="acme")
    queue.enqueue(0, unique_key="acme2")
    assert ids(store.find_jobs(key="acme")) == [limited, unique]
    missing = kill(queue, 0, KeyError("x"))
    kill(queue, 0, "KeyError")
    assert (
        ids(store.find_jobs(error_type="builtins.KeyError")) == ids(store.find_jobs(error_type="KeyError")) == [missing]
    )
    assert ids(store.find_jobs(error_type="Error")) == ids(store.find_jobs(error_type="other.KeyError")) == []


def test_since_and_until_go_by_the_end_or_else_the_creation(store, queue, clock):
    start = clock.now()
    ended, waiting = queue.enqueue_many([0, 0])
    clock.advance(10)
    queue.claim().fail("no")
    assert ids(store.find_jobs(since=clock.now())) == [ended]
    assert ids(store.find_jobs(since=start, until=clock.now())) == [waiting]
    assert ids(store.find_jobs(since=clock.now() + timedelta(microseconds=1))) == []


def test_many_jobs_in_many_queues_come_once_each_and_in_order(store):
    queues = [store.queue(name) for name in "abc"]
    dead = []
    for size in (130, 1, 3, 250, 40, 2, 7, 120):
        queues.append(queue := queues.pop(0))
        dead += queue.enqueue_many(list(range(size)), expires=0)
        queue.enqueue_many([0] * 30)
    while store.maintain():
        pass
    found = store.find_jobs(state="dead")
    assert ids(found) == dead[::-1]
    assert (found.count(), store.find_jobs().count()) == (len(dead), len(dead) + 240)
    assert found.requeue() == len(dead)
    assert (found.count(), store.find_jobs(state="pending").count()) == (0, len(dead) + 240)


def test_each_change_touches_only_the_matches_that_it_applies_to(store, queue):
    def states(task):
        return sorted(job.state for job in store.find_jobs(task=task))

    for task in ("a", "b"):
        kill(queue, call(task))
        queue.enqueue(call(task), priority=1)
        queue.claim()
        queue.enqueue(call(task), delay=60)
        queue.enqueue(call(task))
    found = store.find_jobs(task="a")
    assert (found.run_now(), found.run_now(), queue.stats().scheduled) == (1, 0, 1)
    assert store.find_jobs(task="a", state="pending").requeue() == 0
    assert (found.cancel(), states("a")) == (3, ["dead"])
    assert (found.requeue(), states("a")) == (1, ["pending"])
    assert states("b") == ["dead", "pending", "pending", "processing"]
    assert (store.find_jobs(task="b").purge(), states("b"), states("a")) == (4, [], ["pending"])


def test_requeued_jobs_run_in_their_old_order(live_store):
    queue = live_store.queue("q")
    dead = queue.enqueue_many(list(range(200)), expires=0)
    while live_store.maintain():
        pass
    assert live_store.find_jobs().requeue() == 200
    assert [claim.job.id for claim in queue.claim_batch(200)] == dead


def test_requeue_leaves_a_job_whose_unique_key_is_taken(store, queue):
    blocked, first, second = (kill(queue, 0, unique_key=key) for key in ("taken", "free", "free"))
    queue.enqueue(0, unique_key="taken")
    assert store.find_jobs().requeue() == 1
    assert queue.get_job(first).state == "pending"
    assert ids(store.find_jobs(state="dead")) == [second, blocked]


def test_a_bad_filter_is_refused_at_once_and_a_good_one_does_no_io(store, clock):
    store.close()
    for filters, problem in [
        ({"state": "failed"}, "state must be one of pending"),
        ({"queue": ""}, "queue must have 1 to"),
        ({"task": len}, "task must be a str"),
        ({"args": [4711]}, "args must be a dict"),
        ({"args": {1: 1}}, "args must be a dict"),
        ({"args": {"a": float("nan")}}, "args is not JSON"),
        ({"meta": {"a": []}}, "must be a str, a number"),
        ({"text": ""}, "text must have 1 to 1000"),
        ({"text": "x" * 1001}, "text must have 1 to 1000"),
        ({"text": 4711}, "text must be a str"),
        ({"text": "\ud800"}, "surrogate"),
        ({"error_type": KeyError}, "error_type must be a str"),
        ({"since": clock.now().replace(tzinfo=None)}, "naive"),
        ({"since": clock.now(), "until": clock.now() - timedelta(1)}, "since is later than until"),
    ]:
        with pytest.raises(alkstore.InvalidArgument, match=problem):
            store.find_jobs(**filters)
    with pytest.raises(TypeError, match="no option 'status'"):
        store.find_jobs(status="dead")
    found = store.find_jobs(task="a")
    with pytest.raises(alkstore.Closed):
        found.count()
