"""The machine's moves on workflows. A real store's calls go through `Run`, as a worker's do."""

import json
from contextlib import nullcontext
from typing import NamedTuple

from returns.result import Failure, Success

from alkstore import ClaimLost, CodecError, Fail, JobFailed, Snooze, StepFailed
from alkstore_app.api.claim import Claim
from alkstore_app.execution.run import Run, Suspended
from alkstore_app.runtime.procedures import Call, JoinBatch
from alkstore_app.services.jobs.complete import complete
from alkstore_app.services.workflows import runs
from alkstore_domain.errors import Misuse
from alkstore_domain.jobs.job import ENDED, job_row
from alkstore_domain.model import jobs as job_model
from alkstore_domain.model import storage
from alkstore_domain.model import workflows as model
from alkstore_domain.ports.runner import drive
from alkstore_domain.units import When
from alkstore_domain.worker.outcomes import HandlerResult, for_task
from alkstore_domain.workflows import steps, waits
from tests.model.lockstep import visible
from tests.model.moves import QUEUE_OPTIONS, QUEUES, SECONDS, TX, micros, new_job, weight

SIGNALS = ("go", "go", "é")
LONGEST_PROGRAM = 7


class Flaky(Exception):
    # An error's text has its traceback, and the model's error is never raised.
    __traceback__ = None


class Attempt:
    """What a `Run` needs of a worker."""

    stop_requested = stop_observed = acked = False
    tracer = None

    def __init__(self, row):
        self.row = row

    def is_overdue(self):
        return False


class Line(NamedTuple):
    """A line of a workflow's function. What a step's function does is chosen each time that it runs."""

    kind: str
    name: str


def visible_step(row, model_id=lambda job_id: job_id, in_model=lambda job: job):
    """A spawn's and a join's results have ids in them, which differ from store to store."""
    if row.result is not None and row.kind == "spawn":
        queue, ids = steps.spawned(row)
        return row._replace(result=(queue, list(map(model_id, ids))))
    if row.result is not None and row.kind == "join":
        outcomes = [
            (outcome.result, outcome.failure and visible([in_model(waits.failed_child(0, outcome))]))
            for outcome in steps.joined(row)
        ]
        return row._replace(result=outcomes)
    return row


def visible_outcome(outcome):
    return outcome and (outcome.kind, outcome.wait, type(outcome.error))


class WorkflowMoves:
    def __init__(self):
        super().__init__()
        self.programs = {}  # by job id
        self.stretches = {}  # by the index of the claim
        self.finished = set()
        self.with_steps = set()

    # Running the function

    @weight(4, with_workflows=30)
    def run_a_workflow(self):
        """It goes on with one claim's stretch, mostly up to a call that is not a replay."""
        if (index := self.some_stretch()) is None:
            return self.find_work()
        self.stretches.setdefault(index, model.Stretch(self.claims[index]))
        before = self.world.state
        while (stretch := self.stretches[index]).outcome is None and self.world.state is before:
            if (line := self.next_line(stretch)) is None:
                return self.finish(index, HandlerResult("returned", self.pick(None, "7")))
            self.make_call(index, getattr(self, f"some_{line.kind}")(line.name, stretch))
        # A stretch that is left open lets a signal or a child's end land between the check and the suspension.
        if stretch.outcome is not None and self.random.random() < 0.7:
            self.finish(index, stretch.outcome)
        return None

    def find_work(self):
        state, now = self.world.state, self.world.dials.micros
        if due := [name for name in "ab" if job_model.snapshot(state, name, now).wait() == 0]:
            return self.claim_from(self.pick(*due))
        return self.pick(self.enqueue_many, self.advance_the_clock)()

    def some_stretch(self):
        unfinished = [index for index in range(len(self.claims))[-12:] if index not in self.finished]
        held = [index for index in unfinished if storage.held(self.world.state, self.claims[index])]
        choices = unfinished if self.random.random() < 0.15 else held
        return self.pick(*choices) if choices else None

    def next_line(self, stretch):
        """The job's program grows as it is run. Now and then a line changes, as after a deploy."""
        program, position = self.programs.setdefault(stretch.job.id, []), len(stretch.calls)
        if position == len(program):
            ends = position == LONGEST_PROGRAM or self.random.random() < (0.7 if stretch.job.parent_id else 0.1)
            program.append(None if ends else self.some_line(program))
        elif self.random.random() < 0.03:
            program[position] = self.some_line(program[:position])
        return program[position]

    def some_line(self, earlier):
        kinds = [line.kind for line in earlier]
        joins = ["join"] * 16 if kinds.count("spawn") > kinds.count("join") else ["join"] * ("spawn" in kinds)
        kind = self.pick("step", "step", "sleep", "receive", "receive", "spawn", "spawn", *joins)
        return Line(kind, self.pick(*SIGNALS) if kind == "receive" or self.random.random() < 0.05 else kind)

    def some_deadline(self):
        return self.pick(None, When(micros(self.pick(0, *SECONDS)), from_now=True))

    def some_step(self, name, stretch):
        error = self.maybe(Flaky("no"), Flaky("no"), Fail("never"), Fail("never"), Snooze(1))
        return model.Step(name, self.pick(None, "1", "2"), error)

    def some_sleep(self, name, stretch):
        delay = micros(self.pick(-1, 0, 1, 1, 2))
        return model.Sleep(name, self.pick(When(delay, True), When(self.world.dials.micros + delay, False)))

    def some_receive(self, name, stretch):
        return model.Receive(name, self.some_deadline(), decode_signal)

    def some_spawn(self, name, stretch):
        """Half of the children have only the mix, so that they run soon. A few have keys that a child may not."""
        refused = {} if self.random.random() < 0.2 else {"unique_key": None, "debounce_key": None, "max_delay": None}
        opts = self.pick(self.mix, self.some_enqueue_options() | refused)
        template = new_job(self.pick(*QUEUES), self.pick(*QUEUE_OPTIONS), opts)
        return model.Spawn(name, template, list(map(str, range(self.pick(0, 1, 1, 2, 2, 2, 3, 3)))))

    def some_join(self, name, stretch):
        children = [child for row in stretch.calls if row.kind == "spawn" for child in steps.spawned(row).ids]
        return model.Join(name, self.some_deadline(), self.pick(children, children, children[:0:-1] or children))

    def make_call(self, index, call):
        """A failure that a call has recorded is raised in the function, which may catch it."""
        is_held = storage.held(self.world.state, self.claims[index])
        commit = self.pick("alone", "batch", "checkpoint" if is_held else "alone")
        stretch = self.world.do(
            model.MakeCall(self.stretches[index], call),
            lambda real: call_on(real, index, call, commit),
            expect=lambda stretch: visible_outcome(stretch.outcome) or returned_by(stretch.calls[-1]),
        )
        if stretch.outcome is None and (error := raised_by(stretch.calls[-1])) and self.random.random() < 0.6:
            stretch = stretch._replace(outcome=HandlerResult("raised", error=error))
        self.stretches[index], self.claims[index] = stretch, stretch.job
        self.with_steps.add(stretch.job.id)

    def finish(self, index, outcome):
        self.finished.add(index)
        self.world.do(
            job_model.Complete(for_task(self.claims[index], "task", outcome, 0.5)),
            lambda real: real.run(complete, for_task(job_row(real.claims[index].job), "task", outcome, 0.5)),
        )

    # What others do to a run

    @weight(1, with_workflows=14)
    def move_an_awaited_child(self):
        """Left to the other moves, few joins would see their last child end."""
        state = self.world.state
        awaited = sorted(child for run in state.runs.values() for child in run.awaited if state.is_live(child))
        if not awaited:
            return self.run_a_workflow()
        child = state.jobs[self.pick(*awaited)]
        if self.random.random() < 0.15:
            return self.cancel_job(child.queue, child.id)
        if child.phase != "processing":
            return self.claim_from(child.queue)
        index = [claim.claim_key for claim in self.claims].index(child.claim_key)
        return self.pick(self.ack, self.ack, self.fail, self.retry)(index, self.claims[index])

    @weight(1, with_workflows=9)
    def send(self):
        jobs = sorted(self.world.state.jobs.values())
        receivers = [job.id for job in jobs if job.wait and job.wait.kind == "receive"]
        job_id = self.pick(self.some_job_id(), *receivers * 3, *(job.id for job in jobs[-3:] if job.token))
        name, key, payload = self.pick(*SIGNALS), self.maybe("k", "k", "l"), self.random.randrange(100)
        self.world.do_in(
            self.pick(*TX),
            model.Send(job_id, name, key, json.dumps(payload)),
            lambda real, tx: real.run(runs.send, real.runtime.codec(), real.real_id(job_id), name, payload, key, tx=tx),
        )

    @weight(0.5, with_workflows=4)
    def retry_from_a_step(self):
        state = self.world.state
        if not (jobs := sorted(state.jobs[job_id] for job_id, run in state.runs.items() if run.steps)):
            return
        job = self.pick(self.pick(*jobs), *(job for job in jobs if job.phase in ENDED))
        name = self.pick(*state.run(job.id).in_order()).name
        self.world.do(
            model.RetryFrom(job.id, name),
            lambda real: real.runtime.drive(runs.retry(real.runtime.ports, job.queue, real.real_id(job.id), name)),
        )

    def compare_steps(self):
        """A deleted job's steps are compared once more, to see that they went with it."""
        for job_id in sorted(self.with_steps):
            expected = list(map(visible_step, self.world.state.run(job_id).in_order()))
            self.world.agree(f"the steps of job {job_id}", expected, lambda real, job_id=job_id: steps_on(real, job_id))
        self.with_steps.intersection_update(self.world.state.jobs)

    def compare_owners(self):
        """After maintenance, nothing is left of a deleted run."""
        stored = sorted(
            job_id for job_id, run in self.world.state.runs.items() if run.steps or run.signals or run.outcomes
        )
        self.world.agree(
            "the jobs that have steps, signals or outcomes",
            stored,
            lambda real: list(map(real.model_id, real.runtime.run(real.runtime.ports.workflows.next_owners(10_000)))),
        )


def returned_by(row):
    if row.kind == "step":
        return row.error or json.loads(row.result or "null")
    return visible_step(row).result[1] if row.kind == "spawn" else visible_step(row)


def decode_signal(payload):
    return Success(payload) if int(payload) % 4 else Failure(CodecError("a multiple of four"))


def raised_by(row):
    if row.error is not None and (row.kind == "step" or row.result is not None):
        return steps.failure(row)
    failed = [outcome for outcome in steps.joined(row) if outcome.failure] if row.kind == "join" else []
    if not failed:
        return None
    error = JobFailed(waits.failed_child(0, failed[0]))
    error.step_number = row.number
    return error


def steps_on(real, job_id):
    rows = real.runtime.run(real.runtime.ports.workflows.steps(real.real_id(job_id)))
    return [visible_step(row, real.model_id, real.in_model) for row in rows]


def call_on(real, index, call, commit):
    """What the call returned on a real store, or else how it ended the stretch."""
    if index not in real.runs:
        attempt = Attempt(job_row(real.claims[index].job))
        real.runs[index] = attempt, Run(attempt, None)
    attempt, run = real.runs[index]
    try:
        return _call(real, run, call, commit)
    except StepFailed as failure:
        return failure.error
    except Suspended:
        return visible_outcome(run.outcome)
    except (ClaimLost, Misuse) as error:
        return visible_outcome(HandlerResult("raised", error=error))
    finally:
        real.claims[index] = Claim(attempt.row, real.queues[attempt.row.queue]._service, real.runtime)


def _call(real, run, call, commit):
    """`commit` says how a step's result is written: "alone", in a "batch", or by a "checkpoint"."""
    runtime, ports, checkpoints = real.runtime, real.runtime.ports, commit == "checkpoint"

    def function():
        """A checkpoint that commits must win over what the function returns. One that rolls back must leave nothing."""
        result = json.loads(call.result or "null")
        with real.store.transaction() if checkpoints else nullcontext() as tx:
            if checkpoints:
                runtime.run(run.checkpoint(ports, result), tx)
            if call.error is not None:
                raise call.error
        return "not recorded" if checkpoints else result

    def with_batches(request):
        """Answer as the async runtime does, with a batch of one."""
        if isinstance(request, JoinBatch):
            return 0 in runtime.run(request.write(ports, [request.item]))
        return function() if isinstance(request, Call) else runtime.run(request)

    if call.kind == "step":
        procedure = run.step(runtime, call.name, runtime.codec(), function)
        return drive(procedure, with_batches) if commit == "batch" else runtime.drive(procedure)
    if call.kind == "spawn":
        return real.learn(runtime.drive(run.spawn(ports, call.name, call.template, lambda: call.payloads)))
    children = list(map(real.real_id, call.children)) if call.kind == "join" else ()
    row = runtime.drive(run.wait(runtime, call.name, call.kind, call.until, children, getattr(call, "decode", None)))
    return visible_step(row, real.model_id, real.in_model)
