# pyright: reportUnnecessaryTypeIgnoreComment=error
"""Checked, never run. Each `type: ignore` marks a wrong yield that both checkers must find: an unused one fails."""

from typing import assert_type

from alkstore_app.runtime.procedures import Procedure, Sleep
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import ATOMIC, Op
from alkstore_domain.ports.wakeups import Topic


def operation(ports: Ports) -> Op[int]:
    yield ATOMIC
    yield Topic("jobs", "q")
    return assert_type((yield from ports.now()), int)


def procedure(ports: Ports) -> Procedure[None]:
    yield operation(ports)
    yield Sleep(1)


def an_operation_that_forgets_from(ports: Ports) -> Op[None]:
    yield operation(ports)  # type: ignore[misc]


def an_operation_that_waits(ports: Ports) -> Op[None]:
    yield Sleep(1)  # type: ignore[misc]
    yield from procedure(ports)  # type: ignore[misc]


def a_procedure_that_runs_an_operations_steps(ports: Ports) -> Procedure[None]:
    yield from operation(ports)  # type: ignore[misc]
    yield ATOMIC  # type: ignore[misc]


def a_procedure_that_forgets_from(ports: Ports) -> Procedure[None]:
    yield procedure(ports)  # type: ignore[misc]
