"""Divides migrations, which are written as plain DDL, into transactions that other writers can wait for."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

_CREATE = re.compile(r"^(CREATE (?:TABLE|INDEX|UNIQUE INDEX)) ", re.MULTILINE)
_INDEX = re.compile(r"^CREATE (?:UNIQUE )?INDEX \w+ ON (\w+)", re.MULTILINE)


class Step(NamedTuple):
    """One transaction."""

    statements: list[str]
    # The table that it reads from end to end, to build an index.
    scans: str | None = None


def steps(scripts: Sequence[str]) -> Iterator[Step]:
    """An index on a table that may be large gets a transaction of its own. A new schema is a single step."""
    text = "".join(scripts)
    new_tables = re.findall(r"^CREATE TABLE (\w+)", text, re.MULTILINE)

    def scanned_table(statement: str) -> str | None:
        index = _INDEX.search(statement)
        return index[1] if index and index[1] not in new_tables else None

    for table, group in groupby(_statements(text), scanned_table):
        statements = [_CREATE.sub(r"\1 IF NOT EXISTS ", statement) for statement in group]
        yield from [Step(statements)] if table is None else [Step([each], table) for each in statements]


def online_script(script: str) -> str:
    """For the sqlite3 shell."""
    parts = ["-- Run this with sqlite3 -bail. If it is interrupted, `alkstore migrate` finishes it.\n"]
    parts.append("PRAGMA busy_timeout = 60000;\n")
    for step in steps([script]):
        if step.scans:
            parts.append("\n-- This reads the table into the cache without a lock, while other writers take a turn.\n")
            parts.append(f"SELECT 1 FROM {step.scans} NOT INDEXED WHERE random() IS NULL;\n")
        parts.append(f"\nBEGIN IMMEDIATE;\n{''.join(step.statements).strip()}\nCOMMIT;\n")
    return "".join(parts)


def _statements(script: str) -> Iterator[str]:
    """One at a time, because `executescript` would commit first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
