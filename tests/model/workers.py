"""A pure model of supervised workers: the model store, run by production's own policies.

What is modelled here is only what production does with threads, pipes and processes. Every decision comes from
`fetch_policy`, `outcomes` and `supervision`. Time passes in ticks, and a seed fixes the run.
"""

import json
import math
import random
from typing import NamedTuple

from alkstore_domain.jobs import transitions
from alkstore_domain.jobs.job import ENDED, JobRow
from alkstore_domain.jobs.options import TASK_DEFAULTS
from alkstore_domain.model import jobs as model
from alkstore_domain.model.claims import ClaimJobs
from alkstore_domain.model.state import EMPTY
from alkstore_domain.units import SECOND
from alkstore_domain.worker import fetch_policy, outcomes, supervision
from alkstore_domain.worker.outcomes import Fail, HandlerResult, Snooze
from alkstore_domain.worker.supervision import JobEnded, JobStarted, ProcessState

TICK = SECOND // 20
LEASE = 3 * SECOND
GRACE_S = 1.0
TIME_LIMIT_S = 2.0

# What a handler can do, besides "crashes", which kills its process, and "hangs", which never ends.
RESULTS = {
    "returns": HandlerResult("returned"),
    "raises": HandlerResult("raised", error=ValueError()),
    "snoozes": HandlerResult("raised", error=Snooze(1)),
    "fails": HandlerResult("raised", error=Fail()),
}


class Run(NamedTuple):
    """One call of a handler."""

    job: JobRow
    does: str
    started_at: float
    ends_at: float


class Process:
    def __init__(self, fleet, timed_out):
        self.fleet = fleet
        self.fetch_state = fetch_policy.initial(fleet.queues, first_poll_s=0.01)
        self.supervised = ProcessState()
        self.running = {}
        self.finished = []
        self.is_alive = True
        self.tell_supervisor("ready")
        for job in timed_out:
            self.finish(job, HandlerResult("timed out"))

    def tell_supervisor(self, message):
        self.supervised = supervision.after_message(self.supervised, message, self.fleet.now_s)

    def tick(self):
        for run in list(self.running.values()):
            if run.ends_at > self.fleet.now_s:
                self.fleet.apply(model.Extend(transitions.heartbeat(run.job)))
            elif run.does == "crashes":
                self.is_alive = False
                return
            else:
                del self.running[run.job.claim_key]
                self.tell_supervisor(JobEnded(run.job.claim_key))
                self.finish(run.job, RESULTS[run.does])
        while (action := self.next_action()).kind != "wait":
            if action.kind == "survey":
                self.survey()
            else:
                self.work(action.fetch)

    def finish(self, job, result):
        self.finished.append(outcomes.for_task(job, "task", result, self.fleet.random.random()))

    def next_action(self):
        free = self.fleet.concurrency - len(self.running)
        return fetch_policy.next_action(self.fetch_state, self.fleet.now_s, free=free, finished=len(self.finished))

    def survey(self):
        fleet = self.fleet
        snapshots = {queue: model.snapshot(fleet.store, queue, fleet.now) for queue in fleet.queues}
        found = fetch_policy.Findings.of(snapshots, len(snapshots))
        due_in_s = None if found.due_in is None else found.due_in / SECOND
        self.fetch_state = fetch_policy.after_survey(self.fetch_state, found, due_in_s, fleet.now_s)

    def work(self, fetch):
        while self.finished:
            self.fleet.apply(model.Complete(self.finished.pop()))
        self.fetch_state = fetch_policy.after_written(self.fetch_state, self.running)
        if fetch is not None:
            self.claim(fetch)

    def claim(self, fetch):
        fleet, queue = self.fleet, fetch.poll.queue
        claimed = fleet.apply(ClaimJobs(queue, fetch.n, skip_rescued=fetch.skip_rescued))
        if not claimed:
            snapshot = model.snapshot(fleet.store, queue, fleet.now)
            due_in_s = None if snapshot.wait() is None else snapshot.wait() / SECOND
            blocked = snapshot.is_blocked()
            self.fetch_state = fetch_policy.after_nothing(self.fetch_state, fetch, due_in_s, blocked, fleet.now_s)
            return
        self.fetch_state = fetch_policy.after_jobs(self.fetch_state, fetch, claimed, fleet.now_s)
        to_start, surplus = fetch_policy.split_claimed(claimed)
        for job in surplus:
            fleet.apply(model.Complete(transitions.unclaim(job)))
        for job in to_start:
            self.tell_supervisor(JobStarted(job, TIME_LIMIT_S))
            self.running[job.claim_key] = fleet.start_handler(job)


class ProcessSlot:
    """What the supervisor does for one process, and then for its replacements."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.process = None
        self.start_at = 0.0
        self.timed_out = []

    def tick(self):
        fleet = self.fleet
        if self.process is None:
            if fleet.now_s < self.start_at:
                return
            self.process = Process(fleet, self.timed_out)
        self.process.tick()
        state = self.process.supervised
        if self.process.is_alive and supervision.stuck(state, GRACE_S, fleet.now_s):
            self.process.is_alive = False
            fleet.killed_at.append(fleet.now_s)
        if not self.process.is_alive:
            self.process = None
            replace = supervision.after_exit(state, -9, stopping=False, burst=False, any_was_ready=True) == "replace"
            self.start_at = fleet.now_s + supervision.restart_delay_s(0) if replace else math.inf
            self.timed_out = supervision.timed_out(state, fleet.now_s)


class Fleet:
    """A store, and a supervisor whose processes serve it."""

    def __init__(self, seed, *, queues=("q",), processes=1, concurrency=4):
        self.random = random.Random(seed)
        self.queues = queues
        self.concurrency = concurrency
        self.slots = [ProcessSlot(self) for _ in range(processes)]
        self.store = EMPTY
        self.now = 0
        self.runs = []
        self.killed_at = []

    @property
    def now_s(self):
        return self.now / SECOND

    def apply(self, command):
        self.store, outcome = command.apply(self.store, self.now)
        return outcome

    def enqueue(self, *script, takes_s, **fields):
        """`script` says what the handler does on each run. Its last item repeats."""
        payload = json.dumps([script, takes_s])
        job = TASK_DEFAULTS._replace(queue="q", visibility_timeout=LEASE, backoff_base=SECOND, payload=payload)
        return self.apply(model.Enqueue([job._replace(**fields)]))[0]

    def job(self, job_id):
        return self.store.jobs[job_id]

    def runs_of(self, job_id):
        return [run for run in self.runs if run.job.id == job_id]

    def running(self):
        return [run for slot in self.slots if slot.process for run in slot.process.running.values()]

    def start_handler(self, job):
        assert all(run.job.id != job.id for run in self.running()), f"job {job.id} runs twice at once"
        script, takes_s = json.loads(job.payload)
        does = script[min(len(self.runs_of(job.id)), len(script) - 1)]
        self.runs.append(Run(job, does, self.now_s, math.inf if does == "hangs" else self.now_s + takes_s))
        return self.runs[-1]

    def tick(self):
        for slot in self.random.sample(self.slots, len(self.slots)):
            slot.tick()
            assert slot.process is None or len(slot.process.running) <= self.concurrency
        self.now += TICK

    def run_until_every_job_ends(self, within_s=600):
        while left := [job.id for job in self.store.jobs.values() if job.phase not in ENDED]:
            assert self.now_s < within_s, f"jobs {left} did not end"
            self.tick()
