"""`alkstore enqueue`."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from alkstore.cli._connecting import Connect, connecting
from alkstore.cli._printing import JsonOption, say
from alkstore_domain import checks
from alkstore_domain.codec import LARGEST_PAYLOAD, Codec
from alkstore_domain.errors import AlkstoreError, InvalidArgument
from alkstore_domain.options import EnqueueOpts, draft, stamp
from alkstore_domain.results import accepted

# Room for the spaces that encoding drops.
_LONGEST_LINE = 2 * LARGEST_PAYLOAD


@connecting(create=True)
def enqueue(
    connect: Connect,
    queue: str,
    payload: Annotated[
        str | None, typer.Argument(help="JSON. Without it or --file, lines are read from stdin.")
    ] = None,
    file: Annotated[str | None, typer.Option("--file", "-f", help="JSON Lines in UTF-8, or - for stdin.")] = None,
    delay: Annotated[float | None, typer.Option(help="Seconds until it is due.")] = None,
    priority: Annotated[int | None, typer.Option(help="Higher is first.")] = None,
    expires: Annotated[float | None, typer.Option(help="Seconds until it is too late to start.")] = None,
    max_attempts: int | None = None,
    done_retention: Annotated[float | None, typer.Option(help="Seconds to keep it once it is done.")] = None,
    unique_key: str | None = None,
    concurrency_key: str | None = None,
    concurrency_limit: int | None = None,
    as_json: JsonOption = False,
) -> None:
    """Add one job, or one for each line of a file: all of them or none."""
    if payload is not None and file is not None:
        raise InvalidArgument("give a payload or --file, not both")
    if payload is None and file is None and sys.stdin.isatty():
        raise InvalidArgument("""give a payload, such as '{"order": 42}', or --file""")
    if payload is None and unique_key is not None:
        raise InvalidArgument("--unique-key takes one payload; with it, every line after the first would be dropped")
    # Everything is read first, so that a bad line costs nothing and a slow pipe holds no lock.
    payloads = list(_read("-" if file is None else file)) if payload is None else [_encode(payload, "the payload")]
    options = EnqueueOpts(
        delay=delay,
        priority=priority,
        expires=expires,
        max_attempts=max_attempts,
        unique_key=unique_key,
        concurrency_key=concurrency_key,
        concurrency_limit=concurrency_limit,
    )
    # Before connecting, which creates a database that is missing.
    accepted(draft(checks.key("queue name", queue), accepted(stamp(done_retention_s=done_retention)), **options))
    operator, console = connect(), Console(stderr=True)
    with Progress(console=console, transient=True, disable=payload is not None or not console.is_terminal) as progress:
        advance = partial(progress.advance, progress.add_task("Enqueuing", total=len(payloads)))
        ids = operator.enqueue_encoded(
            operator.queue(queue, done_retention_s=done_retention), payloads, options, advance
        )
    say(f"Enqueued job {ids[0]}." if len(ids) == 1 else f"Enqueued {len(ids):,} jobs.", as_json, {"ids": ids})


def _read(path: str) -> Iterator[str]:
    try:
        source = sys.stdin.fileno() if path == "-" else path
        with open(source, encoding="utf-8-sig", errors="surrogateescape", closefd=path != "-") as lines:
            for number, line in enumerate(iter(partial(lines.readline, _LONGEST_LINE + 1), ""), 1):
                if len(line) > _LONGEST_LINE:
                    raise InvalidArgument(f"line {number} is longer than any payload may be; nothing was enqueued")
                if line.strip():
                    yield _encode(line, f"line {number}")
    except OSError as error:
        raise InvalidArgument(f"cannot read {path!r}: {error.strerror}") from error


def _encode(text: str, where: str) -> str:
    try:
        text.encode()
        if "\0" in text:  # UTF-16 with no BOM is valid UTF-8
            raise UnicodeError
        return Codec[object]().encode(json.loads(text))
    except UnicodeError:
        problem = "is not UTF-8; save the file in that encoding"
    except json.JSONDecodeError as error:
        problem = f"is not JSON ({error.msg} at column {error.pos + 1})"
    except (AlkstoreError, ValueError, RecursionError) as error:
        problem = f"was refused ({error})"
    raise InvalidArgument(f"{where} {problem}; nothing was enqueued")
