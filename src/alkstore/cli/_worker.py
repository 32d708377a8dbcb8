"""`alkstore worker`."""

import os
from contextlib import nullcontext
from enum import StrEnum
from typing import Annotated

import typer

from alkstore.cli._http import serve_metrics
from alkstore.cli._reload import watching_source
from alkstore.cli._store_options import UrlOption
from alkstore_app.worker.options import DEFAULT_CONCURRENCY, DEFAULT_GRACE_S, worker_options
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import InvalidArgument
from alkstore_domain.worker.recycling import ProcessLimits


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def worker(
    app: Annotated[
        str,
        typer.Argument(metavar="MODULE:APP", help="Where the App is, such as shop.tasks:app."),
    ],
    queue: Annotated[
        list[str] | None, typer.Option(help="A queue to serve; repeat it for more. Default: those of the app's tasks.")
    ] = None,
    concurrency: Annotated[int, typer.Option(help="Jobs at a time in each process.")] = DEFAULT_CONCURRENCY,
    processes: Annotated[int, typer.Option(min=1, max=1024, help="Worker processes to keep running.")] = 1,
    grace: Annotated[float, typer.Option(help="Seconds that running jobs get to finish at a stop.")] = DEFAULT_GRACE_S,
    burst: Annotated[bool, typer.Option("--burst", help="Exit when nothing is ready or running.")] = False,
    max_jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Replace a process once it has run this many jobs.")
    ] = None,
    max_memory: Annotated[
        int | None, typer.Option(min=1, metavar="MB", help="Replace a process once it has used more memory than this.")
    ] = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart when a Python file under this folder changes. For development.")
    ] = False,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /metrics, /health and /live on this port.")
    ] = None,
    metrics_host: Annotated[str, typer.Option(help="The address for those.")] = "127.0.0.1",
    url: UrlOption = None,
    log_level: Annotated[
        LogLevel, typer.Option(case_sensitive=False, help="The least severe level to log.")
    ] = LogLevel.INFO,
) -> None:
    """Run an app's tasks and consumers, fire its schedules, and do maintenance."""
    # Here, so that the other commands start without the worker.
    from alkstore_app.supervisor.child import ChildConfig, configure_logging
    from alkstore_app.supervisor.supervisor import Supervisor

    if reload and burst:
        raise InvalidArgument("--reload keeps the worker running and --burst makes it exit; choose one")
    options = unwrap(worker_options(queue, concurrency, grace, burst))
    config = ChildConfig(app, options._replace(limits=ProcessLimits(max_jobs, max_memory)), log_level.upper())
    configure_logging(config.log_level)
    if url is not None:
        os.environ["ALKSTORE_URL"] = url  # for an app that names no database of its own
    supervisor = Supervisor(config, processes, reloads=reload)
    if metrics_port is not None:
        serve_metrics(metrics_host, metrics_port, supervisor)
    with watching_source(supervisor.reload) if reload else nullcontext():
        supervisor.run()
