"""Work that several workers must share without doing it twice."""

from tests.support.waiting import wait_until


def test_two_workers_consume_in_order_and_one_event_at_a_time(rig, api):
    workers = [rig.start(consumer=api) for _ in range(2)]
    rig.noted("up", count=2)
    stream = rig.store.stream("events")

    # In bursts, so that the workers compete for each one.
    for first in range(0, 100, 5):
        *_, last = stream.publish_many(range(first, first + 5))
        rig.noted("end", first + 3)
    wait_until(lambda: stream.get_offset("reader") == last)

    assert [worker.stop() for worker in workers] == [0, 0]
    notes = [(note.what, note.key) for note in rig.journal.notes() if note.key is not None]
    assert notes == [(what, key) for key in range(100) for what in ("start", "end")]


def test_a_consumer_is_taken_over_only_once_its_worker_has_died(rig, api):
    rig.store.stream("events").publish_many(["before", "gated", "after"])
    victim = rig.start(consumer=api)
    rig.noted("start", "gated")
    rig.start(consumer=api)
    rig.noted("up", count=2)
    rig.outlast(2)
    assert rig.journal.keys("start") == ["before", "gated"]

    victim.kill()
    rig.journal.open_gate()

    rig.noted("end", "after")
    assert rig.journal.keys("start") == ["before", "gated", "gated", "after"]


def test_a_periodic_task_fires_once_for_each_boundary_across_two_processes(rig):
    worker = rig.start("--processes", 2, schedule="* * * * * *")
    rig.noted("up", count=2)
    rig.noted("tick", count=len(rig.journal.notes("tick")) + 3)

    assert worker.stop() == 0
    jobs = rig.queue.jobs(state="done")
    assert sorted(rig.journal.keys("tick")) == [job.id for job in jobs]
    assert len({job.run_at.replace(microsecond=0) for job in jobs}) == len(jobs)
