"""The steps of async runs share commits, and no run suffers for another in its batch."""

import asyncio
from contextlib import closing
from functools import partial

import alkstore
from alkstore_app.api.store import runtime_of
from alkstore_app.runtime.group_commit import GroupCommit
from alkstore_app.services.workflows.recording import record_batch
from alkstore_domain.workflows.steps import StepResult, StepRow


def claim_results(store, count):
    queue, runtime = store.queue("q"), runtime_of(store)
    queue.enqueue_many(range(count))
    jobs = [runtime.run(runtime.ports.jobs.get("q", claim.id)) for claim in queue.claim_batch(count)]
    return [StepResult(job, StepRow(1, "Zoë's 🚀", 0, "step", result=f'"\\u0000 {job.id}"'), 5) for job in jobs]


def record(store, batch):
    return runtime_of(store).run(record_batch(runtime_of(store).ports, batch))


def stored(store, result):
    runtime = runtime_of(store)
    return [(step.name, step.result) for step in runtime.run(runtime.ports.workflows.steps(result.job.id))]


def as_later_step(result):
    return result._replace(job=result.job._replace(is_workflow=True), step=result.step._replace(number=2))


def test_a_batch_is_stored_once_and_marks_its_jobs(store):
    batch, runtime = claim_results(store, 3), runtime_of(store)
    assert record(store, batch) == record(store, batch) == {0, 1, 2}
    for result in batch:
        assert stored(store, result) == [(result.step.name, result.step.result)]
        assert runtime.run(runtime.ports.jobs.get("q", result.job.id)).is_workflow


def test_a_lost_claim_records_nothing(store):
    held, other = claim_results(store, 2)
    lost, cancelled = (each._replace(job=each.job._replace(token=each.job.token + 1)) for each in (held, other))
    for batch in ([lost, held, cancelled], list(map(as_later_step, [lost, held, cancelled]))):
        assert record(store, batch) == {1}
    assert len(stored(store, held)) == 2
    assert stored(store, other) == []


def test_a_locked_job_does_not_hold_up_its_batch(postgres_database):
    database = postgres_database
    with alkstore.open(database.url, **database.options) as store, closing(database.connect()) as connection:
        batch = claim_results(store, 2)
        connection.execute(f"SELECT FROM {database.table('jobs')} WHERE id = {batch[0].job.id} FOR UPDATE")
        assert record(store, batch) == record(store, list(map(as_later_step, batch))) == {1}


def with_group(store, scenario):
    async def main():
        runtime, sizes = runtime_of(store), []

        def write(batch):
            sizes.append(len(batch))
            return record_batch(runtime.ports, batch)

        with closing(runtime.engine.async_runner()) as runner:
            return await scenario(GroupCommit(runner, write)), sizes

    return asyncio.run(main())


async def add_all(batch, group):
    return await asyncio.gather(*map(group.add, batch))


def test_tasks_share_one_commit(store):
    assert with_group(store, partial(add_all, claim_results(store, 3))) == ([True] * 3, [3])


def test_after_an_error_each_task_is_told_to_write_by_itself(store):
    good, bad = claim_results(store, 2)
    batch = [good, bad._replace(step=bad.step._replace(name=None))]
    assert with_group(store, partial(add_all, batch)) == ([False, False], [2])
    assert stored(store, good) == []


def test_a_cancelled_task_strands_no_other(store):
    batch = claim_results(store, 3)

    async def cancel(position, group):
        tasks = [asyncio.create_task(group.add(result)) for result in batch]
        await asyncio.sleep(0)
        tasks.pop(position).cancel()
        return await asyncio.gather(*tasks), await group.add(batch[position])

    assert with_group(store, partial(cancel, 0)) == (([False, False], True), [1])
    assert with_group(store, partial(cancel, 1)) == (([True, True], True), [3, 1])
