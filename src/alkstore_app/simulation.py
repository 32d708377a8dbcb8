"""A seeded discrete-event run of the pure model. It needs no database."""

import heapq
import math
import random
from functools import lru_cache
from typing import Literal, TypeVar, Unpack, cast

from attrs import frozen
from returns.result import Result, Success

from alkstore_domain import validation
from alkstore_domain.decisions import Decision, each, invalid, unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs import options, transitions
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.options import EnqueueOpts, NewJob, QueueOpts
from alkstore_domain.limits.rate_limit import RateLimit, rate_limit
from alkstore_domain.model import jobs as model
from alkstore_domain.model.claims import ClaimJobs
from alkstore_domain.model.state import EMPTY, Command
from alkstore_domain.units import SECOND, Duration, Micros
from alkstore_domain.validation import MAX_DURATION

T = TypeVar("T")

_QUEUE = "simulated"
_MAX_JOBS = 10_000_000
_SAMPLES = 120
_CACHED_ENQUEUES = 10_000


@frozen
class Waits:
    """Seconds from a job's arrival until its first attempt starts."""

    mean: float
    p50: float
    p90: float
    p99: float
    max: float


@frozen
class Simulation:
    """`backlog` has pairs of a time in seconds, and the most jobs that were pending since the time before.

    `jobs` counts the enqueues, the flood's too, and `debounced` those that a waiting job absorbed. The flood's waits
    are in `flood_wait_s`, and not in `wait_s`.
    """

    jobs: int
    done: int
    dead: int
    retries: int
    duration_s: float
    utilization: float
    wait_s: Waits
    peak_backlog: int
    backlog: tuple[tuple[float, int], ...]
    debounced: int = 0
    flood_wait_s: Waits | None = None


def simulate(
    *,
    arrival_rate: float,
    service_time_s: Duration,
    workers: int,
    jobs: int = 10_000,
    failure_rate: float = 0.0,
    outage_at_s: Duration = 0,
    outage_s: Duration = 0,
    service: Literal["exponential", "constant"] = "exponential",
    throttle_per_s: float | None = None,
    order_keys: int = 0,
    fair_keys: int = 0,
    flood: int = 0,
    debounce_keys: int = 0,
    delay_s: Duration | None = None,
    max_delay_s: Duration | None = None,
    seed: int = 0,
    **queue_options: Unpack[QueueOpts],
) -> Simulation:
    """Run `jobs` jobs to their end. They arrive at random, `arrival_rate` a second on average.

    `workers` is how many run at once, in all processes together. An attempt fails with `failure_rate`, and always if
    it ends during the outage of whatever the handler depends on. Workers renew their claims, so none lapses.

    Each job draws one of `order_keys`, `fair_keys` and `debounce_keys` keys, and is enqueued with `delay_s` and
    `max_delay_s`. At the start, another tenant enqueues `flood` jobs, under a fair key of its own if there are any.
    """
    if service not in ("exponential", "constant"):
        raise InvalidArgument(f'service must be "exponential" or "constant", not {service!r}')
    throttle: Decision[RateLimit | None] = Success(None)
    if throttle_per_s is not None:
        throttle = _number("throttle_per_s", throttle_per_s, 1e-6, 1e6).bind(lambda rate: rate_limit(1, 1 / rate, 1))
    scenario: Decision[_Scenario] = Result.do(
        _Scenario(
            job._replace(visibility_timeout=MAX_DURATION, done_retention=0),
            count,
            SECOND / arrivals,
            service_time,
            service == "exponential",
            slots,
            failures,
            range(outage_at, outage_at + outage),
            rate,
            checked_seed,
            {option: keys for option, keys in key_counts if keys},
            EnqueueOpts(delay=delay_s, max_delay=max_delay_s, skip_if_dead=bool(order_keys)),
            flood_size,
        )
        for count in validation.integer("jobs", jobs, 1, _MAX_JOBS)
        for job in options.for_queue(_QUEUE, queue_options)
        for outage_at in validation.nonnegative_duration("outage_at_s", outage_at_s)
        for rate in throttle
        for arrivals in _number("arrival_rate", arrival_rate, 1e-6, 1e6)
        for service_time in validation.positive_duration("service_time_s", service_time_s)
        for slots in validation.positive_integer("workers", workers)
        for failures in _number("failure_rate", failure_rate, 0, 1)
        for outage in validation.nonnegative_duration("outage_s", outage_s)
        for checked_seed in validation.integer("seed", seed)
        for key_counts in each(
            (
                _key_count("order_key", order_keys),
                _key_count("fair_key", fair_keys),
                _key_count("debounce_key", debounce_keys),
            )
        )
        for flood_size in validation.integer("flood", flood, 0, _MAX_JOBS - count)
    )
    return _Simulator(unwrap(scenario)).to_the_end()


def _key_count(option: str, count: int) -> Decision[tuple[str, int]]:
    return validation.integer(f"{option}s", count, 0, _MAX_JOBS).map(lambda checked: (option, checked))


def _number(label: str, value: object, low: float, high: float) -> Decision[float]:
    if not isinstance(value, int | float) or isinstance(value, bool) or not low <= value <= high:
        return invalid(f"{label} must be a number from {low:g} to {high:g}, not {value!r}")
    return Success(value)


@frozen
class _Scenario:
    job: NewJob
    jobs: int
    gap: float
    service_time: Micros
    varies: bool
    workers: int
    failure_rate: float
    outage: range
    throttle: RateLimit | None
    seed: int
    # How many keys there are to draw from, by the option that takes them.
    key_counts: dict[str, int]
    enqueue_options: EnqueueOpts
    flood: int


class _Simulator:
    def __init__(self, scenario: _Scenario) -> None:
        self._scenario, seed = scenario, scenario.seed
        # Two generators, so that runs which differ only in their workers see the same arrivals.
        self._arrivals, self._chance = random.Random(f"arrivals {seed}"), random.Random(f"attempts {seed}")
        self._keys = random.Random(f"keys {seed}")
        self._enqueue = lru_cache(_CACHED_ENQUEUES)(self._enqueue_with)
        self._state = EMPTY
        self._now: Micros = 0
        self._running: list[tuple[Micros, JobRow]] = []
        self._waits: list[Micros] = []
        self._flood_waits: list[Micros] = []
        self._backlog: list[tuple[Micros, int]] = []
        self._pending = self._done = self._dead = self._debounced = self._retries = self._busy_time = 0

    def to_the_end(self) -> Simulation:
        scenario = self._scenario
        self._step(model.ChangeControl(_QUEUE, lambda control: control.with_rate(scenario.throttle)))
        self._flood()
        to_arrive, arrival, poll_at = scenario.jobs, self._next_arrival(), 0 if scenario.flood else math.inf
        while self._done + self._dead + self._debounced < scenario.jobs + scenario.flood:
            finish = self._running[0][0] if self._running else math.inf
            self._now = int(min(arrival, finish, poll_at))
            if self._now == finish:
                self._finish(heapq.heappop(self._running)[1])
            elif self._now == arrival:
                self._arrive()
                to_arrive -= 1
                arrival = self._next_arrival() if to_arrive else math.inf
            poll_at = self._start_what_can()
            if not self._backlog or self._backlog[-1][1] != self._pending:
                self._backlog.append((self._now, self._pending))
        return self._summary()

    def _step(self, command: Command[T]) -> T:
        self._state, outcome = command.apply(self._state, self._now)
        return outcome

    def _flood(self) -> None:
        """The flood is enqueued first, so its jobs have the lowest ids."""
        scenario = self._scenario
        job = scenario.job._replace(fair_key="flood" if "fair_key" in scenario.key_counts else None)
        self._pending += len(self._step(model.Enqueue([job] * scenario.flood)))

    def _arrive(self) -> None:
        last_id = self._state.last_id
        self._step(self._enqueue(*map(self._keys.randrange, self._scenario.key_counts.values())))
        if self._state.last_id == last_id:
            self._debounced += 1
        else:
            self._pending += 1

    def _enqueue_with(self, *drawn: int) -> model.Enqueue:
        scenario = self._scenario
        keys = cast(EnqueueOpts, dict(zip(scenario.key_counts, map(str, drawn), strict=True)))
        return model.Enqueue([unwrap(options.for_enqueue(scenario.job, scenario.enqueue_options | keys))])

    def _next_arrival(self) -> float:
        return self._now + round(self._arrivals.expovariate(1) * self._scenario.gap)

    def _start_what_can(self) -> float:
        """Returns when an idle worker would poll again."""
        scenario = self._scenario
        idle = scenario.workers - len(self._running)
        if not idle or not self._pending:
            return math.inf
        claims = self._step(ClaimJobs(_QUEUE, idle))
        self._pending -= len(claims)
        for claim in claims:
            if claim.attempts == 1:
                waits = self._flood_waits if claim.id <= scenario.flood else self._waits
                waits.append(self._now - claim.created_at)
            takes = round(scenario.service_time * (self._chance.expovariate(1) if scenario.varies else 1))
            self._busy_time += takes
            heapq.heappush(self._running, (self._now + takes, claim))
        wait = model.snapshot(self._state, _QUEUE, self._now).wait() if self._pending and len(claims) < idle else None
        return math.inf if wait is None else self._now + wait

    def _finish(self, claim: JobRow) -> None:
        if self._now not in self._scenario.outage and self._chance.random() >= self._scenario.failure_rate:
            self._step(model.Complete(transitions.ack(claim)))
            self._done += 1
            return
        self._step(model.Complete(transitions.retry(claim, "failed", None, self._chance.random())))
        if self._state.jobs[claim.id].phase == "dead":
            self._dead += 1
        else:
            self._retries += 1
            self._pending += 1

    def _summary(self) -> Simulation:
        duration = max(1, self._now)
        return Simulation(
            jobs=self._scenario.jobs + self._scenario.flood,
            done=self._done,
            dead=self._dead,
            retries=self._retries,
            duration_s=duration / SECOND,
            utilization=self._busy_time / (duration * self._scenario.workers),
            wait_s=_percentiles(self._waits),
            peak_backlog=max(pending for _, pending in self._backlog),
            backlog=_peaks(self._backlog, duration),
            debounced=self._debounced,
            flood_wait_s=_percentiles(self._flood_waits) if self._flood_waits else None,
        )


def _percentiles(waits: list[Micros]) -> Waits:
    waits = sorted(waits)
    p50, p90, p99, longest = (waits[math.ceil(len(waits) * share) - 1] / SECOND for share in (0.5, 0.9, 0.99, 1))
    return Waits(sum(waits) / len(waits) / SECOND, p50, p90, p99, longest)


def _peaks(changes: list[tuple[Micros, int]], duration: Micros) -> tuple[tuple[float, int], ...]:
    peaks, position, level = [], 0, 0
    for sample in range(1, _SAMPLES + 1):
        until, peak = duration * sample / _SAMPLES, level
        while position < len(changes) and changes[position][0] <= until:
            level = changes[position][1]
            peak, position = max(peak, level), position + 1
        peaks.append((until / SECOND, peak))
    return tuple(peaks)
