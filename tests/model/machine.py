"""One random sequence of operations, run on the model and on real stores."""

import json
import random

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from alkstore.dashboard._pages import streams
from alkstore_app.runtime.zones import find_zone
from alkstore_domain import schedules, units
from alkstore_domain.jobs import options
from alkstore_domain.jobs.job import STATE_OF, JobState
from alkstore_domain.limits import rate_limit
from alkstore_domain.model import jobs as model
from alkstore_domain.model import locks as lock_model
from alkstore_domain.model import schedules as schedule_model
from alkstore_domain.model import streams as stream_model
from alkstore_domain.units import SECOND
from tests.model.lockstep import Lockstep, visible

# Few values, and equal ones in different places, so that ties, collisions and exact boundaries are common.
QUEUES = ("a", "a", "a", "b")
SPANS = (1, 2, 5)
STAMPS = (
    {"visibility_timeout_s": 2, "max_attempts": 2, "backoff_base_s": 1},
    {"visibility_timeout_s": 5, "done_retention_s": 2, "dead_letter_retention_s": 5, "backoff_base_s": 2},
    {"visibility_timeout_s": 1, "max_attempts": 1, "done_retention_s": 60},
    {},
)
SPECS = ("@every 2s", "@every 1h", "30 2 * * *", "*/20 * * * *", "*/2 * * * * *")
TX = ("none", "none", "commit", "rollback")
STEPS_PER_RULE = 10


def weight(times):
    def mark(move):
        move.weight = times
        return move

    return mark


class StoreMachine(RuleBasedStateMachine):
    """Each step makes one move and compares its outcome. Every field of every job is compared after each rule."""

    steps = 0

    def __init__(self, stores, dials, salt):
        super().__init__()
        self.world = Lockstep(stores, dials)
        self.salt = salt  # Hypothesis likes some seeds, and would repeat their runs in every round
        self.claims = []
        self.locks = []

    # Hypothesis picks the seeds, and shrinks by dropping them. Drawing each argument from it would cost more than
    # the databases do.
    @rule(seed=st.integers(0, 2**64))
    def moves(self, seed):
        self.random = random.Random(f"{self.salt} {seed} {self.world.state.counter}")
        for move in self.random.choices(MOVES, WEIGHTS, k=STEPS_PER_RULE):
            StoreMachine.steps += 1
            move(self)
        self.compare_queue("a")
        self.compare_queue("b")

    def pick(self, *choices):
        return self.random.choice(choices)

    def maybe(self, *choices):
        return self.pick(*choices) if self.random.random() < 0.3 else None

    def some_job(self):
        return self.random.randint(max(1, self.world.state.last_id - 12), self.world.state.last_id + 1)

    def compare_queue(self, name):
        world = self.world
        jobs = [visible(job) for job in world.state.jobs_of(name)]
        world.agree("jobs", jobs, lambda r: [r.seen(job) for job in r.queues[name].jobs(limit=10_000)])

    def on_queue(self, name, operation, real, **how):
        return self.world.do(operation, lambda r, tx: real(r, r.queues[name], tx), **how)

    @weight(14)
    def jump(self):
        if self.random.random() < 0.95:
            self.world.dials.micros += self.pick(1, SECOND - 1, SECOND // 2, *[span * SECOND for span in SPANS * 3])
        else:
            self.world.dials.micros += self.pick(300, 3600, 86_400) * SECOND

    @weight(16)
    def enqueue(self):
        name, stamps = self.pick(*QUEUES), self.pick(*STAMPS)
        run_at = self.maybe(-1, 0, 2)
        opts = {
            "delay": self.maybe(-2, 0, *SPANS),
            "run_at": None if run_at is None else units.to_datetime(self.world.dials.micros + run_at * SECOND),
            "priority": self.maybe(-1, 1),
            "expires": self.maybe(0, *SPANS),
            "max_attempts": self.maybe(1, 4),
            "unique_key": self.maybe("u", "v"),
        }
        if self.random.random() < 0.35:
            opts |= {"concurrency_key": self.pick("k", "k", "l"), "concurrency_limit": self.pick(None, 1, 2, 3)}
        payloads = list(range(self.pick(1, 1, 2, 4)))
        draft = options.draft(name, options.stamp(**stamps).unwrap(), **opts).unwrap()
        self.on_queue(
            name,
            model.Enqueue(draft, list(map(json.dumps, payloads))),
            lambda r, _, tx: r.learn(r.store.queue(name, **stamps).enqueue_many(payloads, tx=tx, **opts)),
            tx=self.pick(*TX),
        )

    @weight(18)
    def claim(self):
        name, n, worker, first = self.pick(*QUEUES), self.pick(1, 1, 2, 5), self.pick("w", "x"), len(self.claims)

        def real(replica, queue, _):
            # A handle whose last claim found work goes straight to the claim, without looking first.
            queue._service._last_claim_found_work = hopeful
            claims = queue.claim_batch(n, worker_id=worker)
            replica.claims.update(enumerate(claims, first))
            return [replica.seen(claim.job) for claim in claims]

        hopeful = self.pick(True, False)
        self.claims += self.on_queue(name, model.Claim(name, n, worker), real, expect=lambda c: list(map(visible, c)))

    @weight(20)
    def settle(self):
        """Mostly a recent claim, though even that may be stale by now."""
        if not self.claims:
            return self.claim()
        index = max(0, len(self.claims) - 1 - int(self.random.expovariate(0.3)))
        claim, delay, span = self.claims[index], self.maybe(-1, 0, 2), self.maybe(*SPANS)
        self.world.dials.draw = self.pick(0.0, 0.5, self.random.random())
        operation, real, tx = self.pick(
            (model.Ack(claim), lambda c, tx: c.ack(tx=tx), self.pick(*TX)),
            (model.Ack(claim, "7"), lambda c, tx: c.ack(7, tx=tx), self.pick(*TX)),
            (model.Retry(claim, "no", delay), lambda c, _: c.retry("no", delay=delay), "none"),
            (model.Fail(claim, "never"), lambda c, _: c.fail("never"), "none"),
            (model.Release(claim, delay or 0), lambda c, _: c.release(delay=delay or 0), "none"),
            (model.Heartbeat(claim, span), lambda c, _: c.heartbeat(span), "none"),
        )
        return self.on_queue(claim.queue, operation, lambda r, _, tx: real(r.claims[index], tx), tx=tx)

    @weight(3)
    def ack_batch(self):
        indexes = list(range(len(self.claims)))[-self.pick(2, 5) :]
        held = 0
        for index in indexes:
            self.world.state, acked = model.Ack(self.claims[index]).apply(self.world.state, self.world.dials.micros, 0)
            held += acked
        self.world.agree("ack_batch", held, lambda r: r.store.queue("a").ack_batch([r.claims[i] for i in indexes]))

    @weight(4)
    def cancel(self):
        name, job = self.pick(*QUEUES), self.some_job()
        self.on_queue(
            name, model.Cancel(name, job), lambda r, q, tx: q.cancel(r.real_id(job), tx=tx), tx=self.pick(*TX)
        )

    @weight(4)
    def requeue(self):
        name = self.pick(*QUEUES)
        job = self.pick(self.some_job(), *(job.id for job in self.world.state.jobs_of(name) if job.phase == "dead"))
        self.on_queue(name, model.Requeue(name, job), lambda r, q, _: q.requeue(r.real_id(job)))

    @weight(3)
    def purge(self):
        name, state = self.pick(*QUEUES), self.pick(*JobState)
        self.on_queue(name, model.Purge(name, state), lambda _, q, __: q.purge(state))

    @weight(2)
    def maintain(self):
        self.world.do(model.Maintain(), lambda r, _: r.store.maintain())

    @weight(4)
    def inspect(self):
        world, name, state, after = self.world, self.pick(*QUEUES), self.pick(*JobState), self.some_job()
        world.agree("stats", model.stats(world.state, name, world.dials.micros), lambda r: r.queues[name].stats())
        after = min(after, world.state.last_id)
        page = [visible(job) for job in world.state.jobs_of(name) if STATE_OF[job.phase] == state and job.id > after][
            :3
        ]
        world.agree(
            "a page",
            page,
            lambda r: [r.seen(job) for job in r.queues[name].jobs(state=state, after=r.real_id(after), limit=3)],
        )

    @weight(3)
    def gate(self):
        name, limit, burst = self.pick(*QUEUES), self.pick(1, 3), self.pick(1, 3)
        throttle = model.SetThrottle(name, rate_limit.rate(limit, 2, burst).unwrap())
        self.on_queue(
            name,
            *self.pick(
                (model.SetPaused(name, True), lambda _, q, __: q.pause()),
                *[(model.SetPaused(name, False), lambda _, q, __: q.resume())] * 3,
                (throttle, lambda _, q, __: q.throttle(limit, 2, burst=burst)),
                *[(model.SetThrottle(name, None), lambda _, q, __: q.unthrottle())] * 2,
            ),
        )

    @weight(2)
    def rate_delay(self):
        limit, burst = self.pick((3, 1), (3, 2), (1, 1))
        self.world.do(
            model.RateDelay("r", rate_limit.rate(limit, 10, burst).unwrap()),
            lambda r, _: r.store.rate_delay("r", limit, 10, burst=burst),
            lambda wait: wait / SECOND,
        )

    @weight(5)
    def publish(self):
        name, key, payloads, tx = self.pick("s", "t"), self.maybe("k"), list(range(self.pick(1, 3))), self.pick(*TX)
        self.world.do(
            stream_model.Publish(name, key, list(map(json.dumps, payloads))),
            lambda r, tx: r.store.stream(name).publish_many(payloads, key=key, tx=tx),
            lambda offsets: offsets if tx == "none" else None,
            tx,
        )

    def some_offset(self, name):
        head = stream_model.log(self.world.state, name).head
        return self.random.randint(max(0, head - 5), head + 1)

    @weight(4)
    def read(self):
        name = self.pick("s", "t")
        after, limit = self.pick(0, self.some_offset(name)), self.pick(0, 2, 100)
        self.world.do(
            *self.pick(
                *[(stream_model.Read(name, after, limit), lambda r, _: rows(r.store.stream(name), after, limit))] * 3,
                (stream_model.Trim(name, after), lambda r, _: r.store.stream(name).trim_to(after)),
            )
        )
        self.world.agree("head", stream_model.log(self.world.state, name).head, lambda r: r.store.stream(name).head())

    @weight(4)
    def move_offset(self):
        world, name = self.world, self.pick("s", "t")
        saved, to = stream_model.log(world.state, name).offsets.get("c") or 0, self.some_offset(name)
        expected = self.pick(None, saved, saved, saved + 1, 0)
        if self.random.random() < 0.2:
            reset = stream_model.MoveOffset(streams.reset_offset(name, "c", to).unwrap())
            world.do(reset, lambda r, _: r.store.stream(name).reset_offset("c", to), lambda _: None)
        else:
            save = stream_model.MoveOffset(streams.save_offset(name, "c", to, expected).unwrap())
            world.do(
                save,
                lambda r, tx: r.store.stream(name).save_offset("c", to, expected=expected, tx=tx),
                tx=self.pick(*TX),
            )
        log = stream_model.log(world.state, name)
        consumers = {consumer: streams.consumer_stats(offset, log.head) for consumer, offset in log.offsets.items()}
        world.agree("consumers", consumers, lambda r: r.store.stream(name).consumers())

    @weight(4)
    def try_lock(self):
        name, ttl, index = self.pick("l", "l", "m"), self.pick(*SPANS), len(self.locks)

        def real(replica, _):
            if (lock := replica.store.try_lock(name, ttl)) is not None:
                assert all(lock.fence > earlier.fence for earlier in replica.locks.values() if earlier.name == name)
                replica.locks[index] = lock
            return lock is not None

        if fence := self.world.do(lock_model.TryLock(name, ttl * SECOND), real, bool):
            self.locks.append((name, fence))

    @weight(3)
    def use_lock(self):
        if not self.locks:
            return self.try_lock()
        index, ttl = max(0, len(self.locks) - self.pick(1, 1, 2, 3)), self.pick(*SPANS)
        return self.world.do(
            *self.pick(
                (lock_model.RenewLock(*self.locks[index], ttl * SECOND), lambda r, _: r.locks[index].renew(ttl)),
                (lock_model.ReleaseLock(*self.locks[index]), lambda r, _: r.locks[index].release()),
            )
        )

    @weight(3)
    def manage_schedule(self):
        name, spec, tz, catch_up = (
            self.pick("n", "o"),
            self.pick(*SPECS),
            self.pick("UTC", "Europe/Berlin"),
            self.pick(1, 3),
        )
        opts = {"priority": self.maybe(1), "expires": self.maybe(*SPANS)}
        job = options.draft("b", options.QUEUE_DEFAULTS, **opts).unwrap()
        defined = schedules.define(name, spec, tz, find_zone(tz), catch_up, job, "null").unwrap()
        register = (
            schedule_model.Register(defined, find_zone),
            lambda r, _: r.store.schedule(name, spec, "b", tz=tz, catch_up=catch_up, **opts)._row,
        )
        self.world.do(
            *self.pick(
                *[register] * 3,
                (schedule_model.Unschedule(name), lambda r, _: r.store.unschedule(name)),
                (schedule_model.PauseSchedule(name), lambda r, _: r.store.pause_schedule(name)),
                (schedule_model.ResumeSchedule(name, find_zone), lambda r, _: r.store.resume_schedule(name)),
            )
        )
        self.compare_schedules()

    @weight(3)
    def tick(self):
        def real(replica, queue, _):
            fired = replica.store.tick()
            replica.learn([job.id for job in queue.jobs(after=max(replica.model_ids, default=0))])
            return fired

        self.on_queue("b", schedule_model.Tick(find_zone), real)
        self.compare_schedules()

    def compare_schedules(self):
        stored = [schedule for _, schedule in sorted(self.world.state.schedules.items())]
        self.world.agree("schedules", stored, lambda r: [schedule._row for schedule in r.store.schedules()])


def rows(stream, after, limit):
    return [event._row for event in stream.read_since(after, limit=limit)]


MOVES = [move for move in vars(StoreMachine).values() if hasattr(move, "weight")]
WEIGHTS = [move.weight for move in MOVES]
