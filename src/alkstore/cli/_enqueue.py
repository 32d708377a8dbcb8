"""`alkstore enqueue`."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from alkstore.cli._output import JsonOption, say
from alkstore.cli._store_options import Connect, connecting
from alkstore_domain import validation
from alkstore_domain.decisions import both, unwrap
from alkstore_domain.errors import AlkstoreError, InvalidArgument
from alkstore_domain.jobs.options import EnqueueOpts, for_enqueue, for_queue
from alkstore_domain.values.codec import MAX_PAYLOAD_BYTES, Codec

# Room for the spaces that encoding drops.
_MAX_LINE_LENGTH = 2 * MAX_PAYLOAD_BYTES
_SPOOLED_IN_MEMORY = 2**20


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
    max_attempts: Annotated[int | None, typer.Option(help="How many attempts a job gets before it is dead.")] = None,
    done_retention: Annotated[float | None, typer.Option(help="Seconds to keep it once it is done.")] = None,
    unique_key: Annotated[str | None, typer.Option(help="Add nothing if a live job in the queue has this key.")] = None,
    concurrency_key: Annotated[str | None, typer.Option(help="Limit how many jobs with this key run at once.")] = None,
    concurrency_limit: Annotated[int | None, typer.Option(help="That limit. Default: 1.")] = None,
    order_key: Annotated[str | None, typer.Option(help="Jobs with this key run one at a time, in order.")] = None,
    skip_if_dead: Annotated[
        bool, typer.Option("--skip-if-dead", help="If the job dies, its order key goes on without it.")
    ] = False,
    fair_key: Annotated[str | None, typer.Option(help="The tenant. Tenants that have ready jobs take turns.")] = None,
    fair_weight: Annotated[float | None, typer.Option(help="The tenant's share of turns. By default 1.")] = None,
    debounce_key: Annotated[
        str | None, typer.Option(help="Replace the payload of a job with this key that has not started.")
    ] = None,
    max_delay: Annotated[float | None, typer.Option(help="The most seconds that debouncing may put it off.")] = None,
    meta: Annotated[str | None, typer.Option(help="A JSON object of labels, for each job.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Add one job, or one for each line of a file: all of them or none."""
    if payload is not None and file is not None:
        raise InvalidArgument("give a payload or --file, not both")
    if payload is None and file is None and sys.stdin.isatty():
        raise InvalidArgument("""give a payload, such as '{"order": 42}', or --file""")
    if payload is None and unique_key is not None:
        raise InvalidArgument("--unique-key takes one payload; with it, every line after the first would be dropped")
    if payload is None and debounce_key is not None:
        raise InvalidArgument("--debounce-key takes one payload; with it, every line but the last would be dropped")
    options = EnqueueOpts(
        delay=delay,
        priority=priority,
        expires=expires,
        max_attempts=max_attempts,
        unique_key=unique_key,
        concurrency_key=concurrency_key,
        concurrency_limit=concurrency_limit,
        order_key=order_key,
        skip_if_dead=skip_if_dead,
        fair_key=fair_key,
        fair_weight=fair_weight,
        debounce_key=debounce_key,
        max_delay=max_delay,
        meta=None if meta is None else json.loads(encode_json(meta, "--meta")),
    )
    # Before connecting, which creates a database that is missing.
    template = for_queue("any", {"done_retention_s": done_retention})
    unwrap(both(validation.key("queue name", queue), template.bind(lambda job: for_enqueue(job, options))))
    payloads = _read("-" if file is None else file) if payload is None else [encode_json(payload, "the payload")]
    with _Spool() as checked, _Spool() as ids:
        # Everything is read first, so that a bad line costs nothing and a slow pipe holds no lock.
        checked.extend(payloads)
        admin, console = connect(), Console(stderr=True)
        is_quiet = payload is not None or not console.is_terminal
        with Progress(console=console, transient=True, disable=is_quiet) as progress:
            bar = progress.add_task("Enqueuing", total=checked.count)

            def added(batch: list[int]) -> None:
                ids.extend(map(str, batch))
                progress.advance(bar, len(batch))

            admin.enqueue_encoded(admin.queue(queue, done_retention_s=done_retention), checked, options, added)
        _report(ids, as_json)


class _Spool(AbstractContextManager["_Spool"]):
    """Lines of text, which move from memory to a temporary file once they are many."""

    def __init__(self) -> None:
        self.count = 0
        self._file = SpooledTemporaryFile(_SPOOLED_IN_MEMORY, "w+", encoding="utf-8", newline="\n")  # noqa: SIM115

    def extend(self, lines: Iterable[str]) -> None:
        try:
            for line in lines:
                self._file.write(f"{line}\n")
                self.count += 1
            self._file.flush()
        except OSError as error:
            raise InvalidArgument(
                f"the input does not fit in a temporary file ({error.strerror}); nothing was enqueued."
                " Split it, or set $TMPDIR to a folder with more room"
            ) from error

    def __iter__(self) -> Iterator[str]:
        self._file.seek(0)
        return (line.removesuffix("\n") for line in self._file)

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # closing repeats a write that failed
            self._file.close()


def _report(ids: _Spool, as_json: bool) -> None:
    if as_json:
        sys.stdout.write('{"ids": [')
        sys.stdout.writelines(f", {job_id}" if position else job_id for position, job_id in enumerate(ids))
        print("]}", flush=True)
    else:
        say(f"Enqueued job {next(iter(ids))}." if ids.count == 1 else f"Enqueued {ids.count:,} jobs.")


def _read(path: str) -> Iterator[str]:
    is_first = True
    try:
        source = sys.stdin.fileno() if path == "-" else path
        with open(source, encoding="utf-8-sig", errors="surrogateescape", closefd=path != "-") as lines:
            for number, line in enumerate(iter(partial(lines.readline, _MAX_LINE_LENGTH + 1), ""), 1):
                if len(line) > _MAX_LINE_LENGTH:
                    raise InvalidArgument(f"line {number} is longer than any payload may be; nothing was enqueued")
                if line.strip():
                    yield encode_json(line, f"line {number}", starts_file=is_first)
                    is_first = False
    except OSError as error:
        raise InvalidArgument(f"cannot read {path!r}: {error.strerror}") from error


def encode_json(text: str, where: str, *, starts_file: bool = False, verb: str = "enqueued") -> str:
    try:
        text.encode()
        if "\0" in text:  # UTF-16 with no BOM is valid UTF-8
            raise UnicodeError
        return unwrap(Codec[object]().encode(json.loads(text)))
    except UnicodeError:
        problem = "is not UTF-8; save the file in that encoding"
    except json.JSONDecodeError as error:
        problem = f"is not JSON ({error.msg} at column {error.pos + 1})"
        if starts_file and error.pos == len(text) and text.endswith("\n"):  # valid so far, but unfinished
            problem = (
                "is not a whole JSON value. The input looks like one document spread over several lines, but this"
                " command reads JSON Lines, one payload on each line. `jq -c .` converts a document, and"
                " `jq -c '.[]'` an array of payloads"
            )
    except (AlkstoreError, ValueError, RecursionError) as error:
        problem = f"was refused ({error})"
    raise InvalidArgument(f"{where} {problem}; nothing was {verb}")
