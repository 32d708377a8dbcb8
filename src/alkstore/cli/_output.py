"""What commands print: tables for people, and JSON for programs. Users' text is never markup or an escape code."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from alkstore._views import printable
from alkstore_domain.errors import InvalidArgument

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_UNWRAPPED = 10_000


class MoreThan(int):
    """A count that stopped at a limit. A table aligns it as a number."""

    def __str__(self) -> str:
        return f"{int(self)}+"


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def say(line: str, as_json: bool = False, data: object = None) -> None:
    print_json(data) if as_json else print(printable(line), flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    built, rows = Table(box=None, pad_edge=False, header_style="bold"), list(rows)
    for position, heading in enumerate(headings):
        is_number = any(type(row[position]) in (int, MoreThan) for row in rows)
        built.add_column(heading, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        built.add_row(*(Text("" if cell is None else printable(cell)) for cell in row))
    return built


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]], if_empty: str) -> None:
    if rows:
        Console(width=None if sys.stdout.isatty() else _UNWRAPPED).print(table(headings, rows))
    else:
        say(if_empty)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_time(iso: str | None) -> str:
    return "" if iso is None else f"{iso[:10]} {iso[11:19]}Z"


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise InvalidArgument(f"{question} There is no terminal to ask on; pass --yes")
    typer.confirm(printable(question), abort=True, err=True)
