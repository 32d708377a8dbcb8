"""The model and real stores, moved together. Any difference in an outcome is an AssertionError."""

from contextlib import suppress
from datetime import UTC, datetime

from alkstore.testing import reset
from alkstore_domain import units
from alkstore_domain.jobs.job import job_row
from alkstore_domain.model.state import EMPTY

# Ninety minutes before the clocks go back in Berlin.
START = units.to_micros(datetime(2030, 10, 26, 23, 30, tzinfo=UTC))


class Dials:
    """The clock and the random draw, which the model and every store share."""

    micros = START
    draw = 0.0

    def now(self):
        return units.to_datetime(self.micros)


class Replica:
    """A real store, and what it calls the things that the model knows by number."""

    def __init__(self, name, store):
        reset(store)
        self.name = name
        self.store = store
        self.runtime = store._runtime
        self.queues = {name: store.queue(name) for name in "ab"}
        self.model_ids = {}
        self.claims = {}
        self.runs = {}
        self.locks = {}

    def real_id(self, model_id):
        return next((real for real, known in self.model_ids.items() if known == model_id), 0)

    def learn(self, real_ids):
        """Ids differ, since Postgres skips some. They must be new and rising, which makes them comparable."""
        for real in real_ids:
            if real not in self.model_ids:
                assert real > max(self.model_ids, default=0), f"{self.name} gave out id {real} again"
                self.model_ids[real] = len(self.model_ids) + 1
        return [self.model_ids[real] for real in real_ids]

    def seen(self, jobs):
        return visible(self.in_model(job_row(job)) for job in jobs)

    def model_id(self, real_id):
        return self.model_ids.get(real_id, f"unknown job {real_id}")

    def in_model(self, row):
        return row._replace(id=self.model_id(row.id), parent_id=row.parent_id and self.model_id(row.parent_id))

    def run(self, operation, *arguments, tx=None):
        """Run one of the services' operations, for what the public API cannot ask."""
        return self.runtime.run(operation(self.runtime.ports, *arguments), tx)


def visible(rows):
    """The model parks no job for a slot and draws other tokens, so those fields are compared loosely."""
    return [
        row._replace(phase=row.state, token=bool(row.token), blocked=row.sequence_key and row.blocked) for row in rows
    ]


def check(replica, what, got, expected):
    assert got == expected, f"{replica.name} differs from the model {difference(got, expected)}, on {what}"


def difference(got, expected):
    if isinstance(got, list | tuple) and isinstance(expected, list | tuple) and len(got) == len(expected):
        names = getattr(got, "_fields", range(len(got)))
        name, *pair = next(each for each in zip(names, got, expected, strict=True) if each[1] != each[2])
        return f"in {name} {difference(*pair)}"
    return f"with {got!r} and not {expected!r}"


class _RollBack(Exception):
    pass


class Lockstep:
    def __init__(self, stores, dials):
        dials.micros = START
        self.dials = dials
        self.state = EMPTY
        self.replicas = [Replica(name, store) for name, store in stores.items()]

    def apply(self, command):
        """Move the model alone."""
        self.state, outcome = command.apply(self.state, self.dials.micros)
        return outcome

    def do(self, command, real, expect=lambda outcome: outcome):
        """`real(replica)` must return what `expect` makes of the model's outcome."""
        outcome = self.apply(command)
        self.agree(command, expect(outcome), real)
        return outcome

    def do_in(self, tx, command, real, expect=lambda outcome: outcome):
        """Like `do`, for `real(replica, transaction)`. `tx` is "none", "commit" or "rollback"."""

        def in_transaction(replica):
            if tx == "none":
                return real(replica, None)
            known = dict(replica.model_ids)
            with suppress(_RollBack), replica.store.transaction() as transaction:
                got = real(replica, transaction)
                if tx == "rollback":
                    replica.model_ids = known
                    raise _RollBack
            return got

        before = self.state
        self.do(command, in_transaction, expect)
        if tx == "rollback":
            self.state = before

    def agree(self, what, expected, real):
        for replica in self.replicas:
            check(replica, what, real(replica), expected)
