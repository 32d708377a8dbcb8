"""One random sequence of moves, made on the model and on real stores.

To cover a new job option, list its values in `moves.py`. To cover a new operation, add a method with a `@weight`:
it gives `world.do` the model's command and the same call on a real store.
"""

import json
import random
from datetime import timedelta
from functools import partial
from operator import methodcaller

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from alkstore_app.api.claim import Claim
from alkstore_app.runtime import entropy
from alkstore_app.runtime.procedures import NotYet
from alkstore_app.runtime.zones import find_zone
from alkstore_app.services.jobs.claim import try_claim
from alkstore_app.services.jobs.edit import edit_jobs
from alkstore_app.services.jobs.enqueue import enqueue
from alkstore_domain import schedules, streams
from alkstore_domain.decisions import unwrap
from alkstore_domain.jobs import options, transitions
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import Job, JobState
from alkstore_domain.jobs.options import KeyOpts
from alkstore_domain.limits.rate_limit import rate_limit
from alkstore_domain.model import jobs as model
from alkstore_domain.model import locks as lock_model
from alkstore_domain.model import schedules as schedule_model
from alkstore_domain.model import storage
from alkstore_domain.model import streams as stream_model
from alkstore_domain.model.claims import ClaimJobs
from alkstore_domain.units import SECOND
from tests.model.lockstep import Lockstep, visible
from tests.model.moves import (
    DEPENDENT_OPTIONS,
    ENQUEUE_OPTIONS,
    MIXES,
    QUEUE_OPTIONS,
    QUEUES,
    SECONDS,
    TX,
    micros,
    new_job,
    weight,
)
from tests.model.workflow_moves import WorkflowMoves

SPECS = ("@every 2s", "@every 1h", "30 2 * * *", "*/20 * * * *", "*/2 * * * * *")
STEPS_PER_RULE = 10


def zone(name):
    return unwrap(find_zone(name))


class StoreMachine(WorkflowMoves, RuleBasedStateMachine):
    """Each step makes one move and compares its outcome. Every job and recorded call is compared after each rule."""

    steps = 0

    def __init__(self, stores, dials, salt):
        super().__init__()
        self.world = Lockstep(stores, dials)
        self.salt = salt  # Hypothesis likes some seeds, and would repeat their runs in every round
        self.mix = MIXES[salt % len(MIXES)]
        self.claims = []
        self.locks = []
        self.weights = None

    # Hypothesis picks the seeds, and shrinks by dropping them. Drawing each argument from it would cost more than
    # the databases do.
    @rule(seed=st.integers(0, 2**64))
    def moves(self, seed):
        self.random = random.Random(f"{self.salt} {seed} {self.world.state.counter}")
        self.weights = self.weights or self.pick(*WEIGHTS)
        for move in self.random.choices(MOVES, self.weights, k=STEPS_PER_RULE):
            StoreMachine.steps += 1
            move(self)
        self.compare_queue("a")
        self.compare_queue("b")
        self.compare_steps()

    def pick(self, *choices):
        return self.random.choice(choices)

    def maybe(self, *choices):
        return self.pick(*choices) if self.random.random() < 0.3 else None

    @weight(14, with_workflows=7)
    def advance_the_clock(self):
        if self.random.random() < 0.95:
            self.world.dials.micros += self.pick(1, SECOND - 1, SECOND // 2, *map(micros, SECONDS * 3))
        else:
            self.world.dials.micros += self.pick(300, 3600, 86_400) * SECOND

    # Enqueueing

    def some_enqueue_options(self):
        chosen = {option: self.maybe(*values) for option, values in ENQUEUE_OPTIONS.items()} | self.mix
        if chosen["run_at"] is not None:
            chosen["run_at"] = self.world.dials.now() + timedelta(seconds=chosen["run_at"])
        for pair in options.CONFLICTS:
            if all(chosen[option] is not None for option in pair):
                chosen[self.pick(*pair)] = None
        for option, (key, values) in DEPENDENT_OPTIONS.items():
            chosen[option] = chosen[key] and self.pick(*values)
        return chosen

    @weight(13, with_workflows=3)
    def enqueue_many(self):
        self.enqueue_with(self.pick(*QUEUES), self.some_enqueue_options())

    @weight(3, with_workflows=1)
    def enqueue_behind_a_started_job(self):
        """Left to chance, few jobs would join a key while its job runs or waits."""
        started = sorted(job for job in self.world.state.jobs.values() if job.limit_key and (job.token or job.wait))
        if not started:
            return
        job = Job(self.pick(*started), None)
        opts = {key: getattr(job, key) for key in ("concurrency_key", "order_key", "debounce_key", "fair_key")}
        for _ in range(self.pick(1, 2)):
            self.enqueue_with(job.queue, opts)
        if self.random.random() < 0.2:
            self.cancel_job(job.queue, job.id)

    def enqueue_with(self, name, opts):
        queue_options, payloads = self.pick(*QUEUE_OPTIONS), list(range(self.pick(1, 1, 2, 4)))
        self.world.do_in(
            self.pick(*TX),
            model.Enqueue(new_job(name, queue_options, opts).with_payloads([json.dumps(n) for n in payloads])),
            lambda real, tx: real.learn(real.store.queue(name, **queue_options).enqueue_many(payloads, tx=tx, **opts)),
        )

    @weight(3)
    def enqueue_differing_jobs(self):
        """A batch with no unique key is one statement, so half of the batches have none."""
        jobs, overrides = [], self.pick({}, {"unique_key": None})
        for n in range(self.pick(2, 3, 5)):
            job = new_job(self.pick(*QUEUES), self.pick(*QUEUE_OPTIONS), self.some_enqueue_options() | overrides)
            jobs.append(job._replace(payload=str(n)))
        self.world.do_in(
            self.pick(*TX), model.Enqueue(jobs), lambda real, tx: real.learn(real.run(enqueue, jobs, tx=tx))
        )

    # Claiming

    def claim_with(self, command, take):
        """`take(replica, expect_work)` gives the claims. One that expects work does not read the queue first."""
        first, expect_work = len(self.claims), self.pick(True, False)

        def claim(real):
            claims = take(real, expect_work)
            real.claims.update(enumerate(claims, first))
            return real.seen(claim.job for claim in claims)

        self.claims += self.world.do(command, claim, expect=visible)

    @weight(15, with_workflows=10)
    def claim(self):
        self.claim_from(self.pick(*QUEUES))

    def claim_from(self, name):
        n, worker = self.pick(1, 1, 2, 5), self.pick("w", "x")

        def take(real, expect_work):
            real.queues[name]._service._last_claim_found_work = expect_work
            return real.queues[name].claim_batch(n, worker_id=worker)

        self.claim_with(ClaimJobs(name, n, worker), take)

    @weight(4)
    def claim_skipping_rescued_jobs(self):
        name, n = self.pick(*QUEUES), self.pick(1, 2, 5)
        after_rescues, _ = storage.end_overdue(self.world.state, name, self.world.dials.micros)
        if any(job.concurrency_key and transitions.was_rescued(job) for job in after_rescues.jobs_of(name)):
            return  # the engines keep a free slot for such a job, and leave the others parked

        def take(real, expect_work):
            queue, request = real.queues[name], ClaimRequest(name, n, "w", entropy.new_token(), skip_rescued=True)
            rows = real.run(try_claim, request, expect_work)
            return [] if isinstance(rows, NotYet) else [Claim(row, queue._service, queue._runtime) for row in rows]

        self.claim_with(ClaimJobs(name, n, "w", skip_rescued=True), take)

    # Using a claim

    def some_claim(self):
        """Its index and its row. It is mostly a recent claim, though even that may be stale by now."""
        index = max(0, len(self.claims) - 1 - int(self.random.expovariate(0.3)))
        return index, self.claims[index]

    @weight(20, with_workflows=6)
    def use_a_claim(self):
        if not self.claims:
            return self.claim()
        move = self.pick(self.ack, self.ack, self.retry, self.fail, self.release, self.heartbeat)
        return move(*self.some_claim())

    def ack(self, index, job):
        result = self.pick(None, 7)
        command = model.Complete(transitions.ack(job, result and json.dumps(result)))
        self.world.do_in(self.pick(*TX), command, lambda real, tx: real.claims[index].ack(result, tx=tx))

    def retry(self, index, job):
        delay = self.maybe(-1, 0, 2)
        draw = self.world.dials.draw = self.pick(0.0, 0.5, self.random.random())
        command = model.Complete(transitions.retry(job, "no", micros(delay), draw))
        self.world.do(command, lambda real: real.claims[index].retry("no", delay=delay))

    def fail(self, index, job):
        self.world.do(model.Complete(transitions.fail(job, "never")), lambda real: real.claims[index].fail("never"))

    def release(self, index, job):
        delay = self.maybe(-1, 2) or 0
        command = model.Complete(transitions.release(job, micros(delay)))
        self.world.do(command, lambda real: real.claims[index].release(delay=delay))

    def heartbeat(self, index, job):
        lease = self.maybe(*SECONDS)
        command = model.Extend(transitions.heartbeat(job, micros(lease)))
        self.world.do(command, lambda real: real.claims[index].heartbeat(lease))

    @weight(3, with_workflows=0.5)
    def ack_batch(self):
        indexes = range(len(self.claims))[-self.pick(2, 5) :]
        held = sum(self.world.apply(model.Complete(transitions.ack(self.claims[index]))) for index in indexes)
        self.world.agree("ack_batch", held, lambda real: real.queues["a"].ack_batch(real.claims[i] for i in indexes))

    # Managing jobs

    def some_job_id(self):
        return self.random.randint(max(1, self.world.state.last_id - 12), self.world.state.last_id + 1)

    @weight(4, with_workflows=2)
    def cancel(self):
        parents = sorted({job.parent_id for job in self.world.state.jobs.values() if job.parent_id})
        self.cancel_job(self.pick(*QUEUES), self.pick(self.some_job_id(), *parents[-1:]))

    def cancel_job(self, name, job_id):
        command = model.EditJobs(name, [job_id], transitions.cancel)
        self.world.do_in(
            self.pick(*TX), command, lambda real, tx: real.queues[name].cancel(real.real_id(job_id), tx=tx)
        )

    @weight(4, with_workflows=4)
    def requeue(self):
        name = self.pick(*QUEUES)
        dead = [job.id for job in self.world.state.jobs_of(name) if job.phase == "dead"]
        job_id = self.pick(self.some_job_id(), *dead)
        command = model.EditJobs(name, [job_id], transitions.requeue)
        self.world.do(command, lambda real: real.queues[name].requeue(real.real_id(job_id)))

    @weight(2, with_workflows=1)
    def run_now(self):
        name, job_id = self.pick(*QUEUES), self.some_job_id()
        command = model.EditJobs(name, [job_id], transitions.run_now)
        self.world.do(command, lambda real: real.run(edit_jobs, name, [real.real_id(job_id)], transitions.run_now))

    @weight(3, with_workflows=0.5)
    def purge(self):
        name, state = self.pick(*QUEUES), self.pick(*JobState)
        command = model.EditJobs(name, range(self.world.state.last_id + 1), partial(transitions.purge, state))
        self.world.do(command, lambda real: real.queues[name].purge(state))

    @weight(2, with_workflows=2)
    def maintain(self):
        self.world.do(model.Maintain(), lambda real: real.store.maintain())
        self.compare_owners()

    @weight(2, with_workflows=2)
    def compare_stats(self):
        name = self.pick(*QUEUES)
        stats = model.stats(self.world.state, name, self.world.dials.micros)
        self.world.agree("stats", stats, lambda real: real.queues[name].stats())

    @weight(2)
    def compare_a_page(self):
        name, state, after = self.pick(*QUEUES), self.pick(*JobState), min(self.some_job_id(), self.world.state.last_id)
        matching = [job for job in self.world.state.jobs_of(name) if job.state is state and job.id > after]
        self.world.agree(
            "a page",
            visible(matching[:3]),
            lambda real: real.seen(real.queues[name].jobs(state=state, after=real.real_id(after), limit=3)),
        )

    def compare_queue(self, name):
        jobs = visible(self.world.state.jobs_of(name))
        self.world.agree("jobs", jobs, lambda real: real.seen(real.queues[name].jobs(limit=10_000)))

    # Limits. Lifting one is likelier than setting it, so that jobs mostly flow.

    @weight(2, with_workflows=0.3)
    def pause_or_resume(self):
        name, paused = self.pick(*QUEUES), self.pick(True, False, False, False)
        command = model.ChangeControl(name, methodcaller("with_pause", paused))
        self.world.do(command, lambda real: real.queues[name].pause() if paused else real.queues[name].resume())

    @weight(0.5, with_workflows=0.1)
    def throttle(self):
        name, limit, burst = self.pick(*QUEUES), self.pick(1, 3), self.pick(1, 3)
        command = model.ChangeControl(name, methodcaller("with_rate", unwrap(rate_limit(limit, 2, burst))))
        self.world.do(command, lambda real: real.queues[name].throttle(limit, 2, burst=burst))

    @weight(1, with_workflows=0.5)
    def unthrottle(self):
        name = self.pick(*QUEUES)
        command = model.ChangeControl(name, methodcaller("with_rate", None))
        self.world.do(command, lambda real: real.queues[name].unthrottle())

    @weight(2)
    def rate_delay(self):
        limit, burst = self.pick((3, 1), (3, 2), (1, 1))
        self.world.do(
            model.RateDelay("r", unwrap(rate_limit(limit, 10, burst))),
            lambda real: real.store.rate_delay("r", limit, 10, burst=burst),
            expect=lambda wait: wait / SECOND,
        )

    # Streams

    def some_stream_and_offset(self):
        name = self.pick("s", "t")
        head = stream_model.stream_state(self.world.state, name).head
        return name, self.random.randint(max(0, head - 5), head + 1)

    @weight(5)
    def publish(self):
        name, key, payloads, tx = self.pick("s", "t"), self.maybe("k"), list(range(self.pick(1, 3))), self.pick(*TX)
        self.world.do_in(
            tx,
            stream_model.Publish(name, key, list(map(json.dumps, payloads))),
            lambda real, tx: real.store.stream(name).publish_many(payloads, key=key, tx=tx),
            expect=lambda offsets: offsets if tx == "none" else None,
        )

    @weight(3)
    def read(self):
        name, offset = self.some_stream_and_offset()
        after, limit = self.pick(0, offset), self.pick(0, 2, 100)
        self.world.do(
            stream_model.Read(name, after, limit),
            lambda real: [event._row for event in real.store.stream(name).read_since(after, limit=limit)],
        )
        self.compare_stream(name)

    @weight(1)
    def trim(self):
        name, offset = self.some_stream_and_offset()
        through = self.pick(0, offset)
        self.world.do(stream_model.Trim(name, through), lambda real: real.store.stream(name).trim_to(through))
        self.compare_stream(name)

    @weight(3)
    def save_offset(self):
        name, to = self.some_stream_and_offset()
        saved = stream_model.stream_state(self.world.state, name).offsets.get("c") or 0
        expected = self.pick(None, saved, saved, saved + 1, 0)
        self.world.do_in(
            self.pick(*TX),
            stream_model.UpdateOffset(unwrap(streams.save_offset(name, "c", to, expected))),
            lambda real, tx: real.store.stream(name).save_offset("c", to, expected=expected, tx=tx),
        )
        self.compare_stream(name)

    @weight(1)
    def reset_offset(self):
        name, to = self.some_stream_and_offset()
        command = stream_model.UpdateOffset(unwrap(streams.reset_offset(name, "c", to)))
        self.world.do(command, lambda real: real.store.stream(name).reset_offset("c", to), expect=lambda _: None)
        self.compare_stream(name)

    def compare_stream(self, name):
        head, _, offsets = stream_model.stream_state(self.world.state, name)
        consumers = {consumer: streams.consumer_stats(offset, head) for consumer, offset in offsets.items()}
        self.world.agree("head", head, lambda real: real.store.stream(name).head())
        self.world.agree("consumers", consumers, lambda real: real.store.stream(name).consumers())

    # Locks

    @weight(4)
    def try_lock(self):
        name, ttl, index = self.pick("l", "l", "m"), self.pick(*SECONDS), len(self.locks)

        def take(real):
            if (lock := real.store.try_lock(name, ttl)) is not None:
                assert all(lock.fence > earlier.fence for earlier in real.locks.values() if earlier.name == name)
                real.locks[index] = lock
            return lock is not None

        if fence := self.world.do(lock_model.TryLock(name, micros(ttl)), take, expect=bool):
            self.locks.append((name, fence))

    @weight(3)
    def use_a_lock(self):
        if not self.locks:
            return self.try_lock()
        index = max(0, len(self.locks) - self.pick(1, 1, 2, 3))
        return self.pick(self.renew_lock, self.release_lock)(index, *self.locks[index])

    def renew_lock(self, index, name, fence):
        ttl = self.pick(*SECONDS)
        self.world.do(lock_model.RenewLock(name, fence, micros(ttl)), lambda real: real.locks[index].renew(ttl))

    def release_lock(self, index, name, fence):
        self.world.do(lock_model.ReleaseLock(name, fence), lambda real: real.locks[index].release())

    # Schedules, which all enqueue on queue "b"

    @weight(1.5)
    def schedule(self):
        name, spec, tz = self.pick("n", "o"), self.pick(*SPECS), self.pick("UTC", "Europe/Berlin")
        catch_up, opts = self.pick(1, 3), {"priority": self.maybe(1), "expires": self.maybe(*SECONDS)}
        opts |= {
            option: value for option, value in self.some_enqueue_options().items() if option in KeyOpts.__annotations__
        }
        defined = unwrap(schedules.define(name, spec, tz, zone(tz), catch_up, new_job("b", {}, opts)))
        self.world.do(
            schedule_model.Register(defined, zone),
            lambda real: real.store.schedule(name, spec, "b", tz=tz, catch_up=catch_up, **opts)._row,
            expect=unwrap,
        )
        self.compare_schedules()

    @weight(0.5)
    def unschedule(self):
        name = self.pick("n", "o")
        self.world.do(schedule_model.Unschedule(name), lambda real: real.store.unschedule(name))
        self.compare_schedules()

    @weight(1)
    def pause_or_resume_a_schedule(self):
        name, paused = self.pick("n", "o"), self.pick(True, False)
        self.world.do(
            schedule_model.SetPaused(name, paused, zone),
            lambda real: real.store.pause_schedule(name) if paused else real.store.resume_schedule(name),
        )
        self.compare_schedules()

    @weight(3)
    def tick(self):
        def tick(real):
            fired = real.store.tick()
            real.learn([job.id for job in real.queues["b"].jobs(after=max(real.model_ids, default=0))])
            return fired

        self.world.do(schedule_model.Tick(zone), tick)
        self.compare_schedules()

    def compare_schedules(self):
        stored = [schedule for _, schedule in sorted(self.world.state.schedules.items())]
        self.world.agree("schedules", stored, lambda real: [schedule._row for schedule in real.store.schedules()])


MOVES = [move for moves in (StoreMachine, WorkflowMoves) for move in vars(moves).values() if hasattr(move, "weights")]
WEIGHTS = list(zip(*(move.weights for move in MOVES), strict=True))
