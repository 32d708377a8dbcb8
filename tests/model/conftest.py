import itertools
import logging
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

import alkstore
from alkstore_app.runtime import entropy
from tests.model.lockstep import Dials
from tests.model.machine import StoreMachine


@pytest.fixture
def run_machine(monkeypatch, caplog):
    """Runs at least `steps` steps on the model and the given databases, and returns how many it ran."""
    caplog.set_level(logging.CRITICAL, "alkstore.worker")  # or pytest would keep a record of each lapse and expiry
    dials = Dials()
    monkeypatch.setattr(entropy, "draw", lambda: dials.draw)

    def run(databases, steps, first_seed=0, *, shrink=True):
        budget = settings(
            max_examples=10,
            stateful_step_count=15,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
            phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
            report_multiple_bugs=False,
        )
        with ExitStack() as stack:
            stores = {
                each.engine: stack.enter_context(
                    alkstore.open(each.url, clock=dials, synchronous="normal", **each.options)
                )
                for each in databases
            }
            before, rounds = StoreMachine.steps, itertools.count(first_seed)
            while StoreMachine.steps - before < steps:
                salt = next(rounds)
                machine = seed(salt)(lambda salt=salt: StoreMachine(stores, dials, salt))
                run_state_machine_as_test(machine, settings=budget)
        return StoreMachine.steps - before

    return run
