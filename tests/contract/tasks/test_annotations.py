"""Annotations that are deferred, that use newer syntax, or that are not types at run time."""

import sys
from datetime import date
from textwrap import dedent
from types import ModuleType

import pytest

from alkstore import CodecError, JobFailed
from tests.support.values import Pair, Size

pytestmark = pytest.mark.contract(version="1.1.0", adr=20)

DAY = date(2040, 1, 2)
FUTURE = "from __future__ import annotations\n"
PRELUDE = "from dataclasses import dataclass\nfrom datetime import date\nfrom typing import *\nimport alkstore\n"
DEFERRED = [
    pytest.param(FUTURE, id="future"),
    pytest.param("", id="3.14", marks=pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")),
]


@pytest.fixture
def load(app, task, monkeypatch):
    """Runs source as a module, since not every supported Python can parse it. Each call adds to the module."""
    module = ModuleType("shop")
    module.task, module.app = task(), app
    monkeypatch.setitem(sys.modules, "shop", module)

    def load(source, header=""):
        exec(header + PRELUDE + dedent(source), vars(module))
        return module

    return load


@pytest.fixture
def run(twin, drain):
    def run(task, *args):
        handle = twin(task).enqueue(*args)
        drain(raise_errors=False)
        return twin(handle).result(timeout=0)

    return run


@pytest.mark.parametrize("header", DEFERRED)
def test_a_type_that_is_defined_later_is_resolved_at_first_use(header, load, run):
    shop = load(
        """
        @task
        def echo(order: Order | None, lines: list[Line]) -> tuple[Order, list[Line]]:
            return order, lines

        @dataclass
        class Order:
            first: Line | None
            options: Options

        class Options(TypedDict):
            line: NotRequired[Line]
            spare: NotRequired[Line]

        class Line(NamedTuple):
            due: date
            rest: list[Line]
        """,
        header,
    )
    line = shop.Line(DAY, [shop.Line(DAY, [])])
    order = shop.Order(line, {"line": line})
    assert run(shop.echo, order, [line]) == (order, [line])


@pytest.mark.parametrize("header", DEFERRED)
def test_a_parameter_whose_type_is_only_for_type_checking_takes_plain_json(header, load, run):
    shop = load(
        """
        @dataclass
        class Parcel:
            due: date
            contents: Hidden

        @task
        def ship(order: Hidden | None, parcel: Parcel, many: list["Hidden"]) -> list:
            return [order, parcel.due.year, parcel.contents, many]
        """,
        header,
    )
    assert run(shop.ship, {"id": 1}, shop.Parcel(DAY, ["a"]), [2]) == [{"id": 1}, 2040, ["a"], [2]]
    for value in [DAY, Pair(1), (1, 2), {"size": Size.LARGE}]:
        for arguments in [(value, shop.Parcel(DAY, 1), []), (1, shop.Parcel(DAY, 1), [value])]:
            with pytest.raises(CodecError, match=r"the annotation '.*Hidden.*' cannot be resolved"):
                shop.ship.enqueue(*arguments)
    with pytest.raises(CodecError, match="the annotation 'Hidden' cannot be resolved"):
        shop.ship.enqueue(1, shop.Parcel(DAY, DAY), [])


def test_a_name_that_was_missing_at_first_use_is_found_once_it_exists(load, run):
    shop = load("@task\ndef year(day: Day | None): return day and day.year", FUTURE)
    assert run(shop.year, None) is None
    load("Day = date")
    assert run(shop.year, DAY) == 2040


@pytest.mark.parametrize(
    ("annotation", "named"), [("Hidden", "Hidden"), ('"P" | None', "'P' | None"), ('"some prose"', "some prose")]
)
def test_a_result_whose_annotation_is_no_type_may_be_plain_json(annotation, named, load, run, caplog):
    shop = load(
        f"""
        @task
        def report(plain: bool) -> {annotation}:
            warned.append(log.text)
            return {{"pages": 3}} if plain else date.min
        """,
        FUTURE,
    )
    shop.warned, shop.log = [], caplog
    assert run(shop.report, True) == {"pages": 3}
    assert named in shop.warned[0]
    with pytest.raises(JobFailed, match="cannot be resolved") as failure:
        run(shop.report, False)
    assert named in str(failure.value)
    assert len(shop.warned) == 2


def test_a_consumer_whose_annotation_is_only_for_type_checking_gets_plain_json(app, load, drain, caplog):
    shop = load(
        """
        seen = []

        @app.consumer("orders", name="totals")
        def project(event: alkstore.StreamEvent[Hidden]):
            seen.append(event.payload)
        """,
        FUTURE,
    )
    app.store.stream("orders").publish({"total": 30})
    drain()
    assert shop.seen == [{"total": 30}]
    assert "alkstore.StreamEvent[Hidden]" in caplog.text


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs Python 3.12")
@pytest.mark.parametrize("header", [FUTURE, ""], ids=["future", "eager"])
def test_type_parameters_and_type_statements(header, load, run):
    shop = load(
        """
        type Tree[T] = T | list[Tree[T]]
        type Day = date
        type Opaque = Hidden

        @dataclass
        class Page[T]:
            items: Tree[T]
            cursor: T | None

        @dataclass
        class Days[T](Page[list[T]]):
            first: T

        class Entry[T](NamedTuple):
            item: T

        class Keyed[T](TypedDict):
            item: T

        @task
        def echo[D: date](days: Days[Day], entry: Entry[D], keyed: Keyed[D]) -> tuple[Days[Day], Entry[D], Keyed[D]]:
            return days, entry, keyed

        @task
        def opaque(value: Opaque) -> Opaque:
            return value
        """,
        header,
    )
    arguments = shop.Days([[[DAY]], [DAY]], [DAY], DAY), shop.Entry(DAY), {"item": DAY}
    assert run(shop.echo, *arguments) == arguments
    assert run(shop.opaque, [1]) == [1]
    with pytest.raises(CodecError, match="Opaque cannot be resolved"):
        shop.opaque.enqueue(DAY)
