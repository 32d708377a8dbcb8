"""`alkstore worker`."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from alkstore.cli._http import serve_metrics
from alkstore.cli._store_options import UrlOption
from alkstore_app.supervisor.child import ChildConfig, configure_logging
from alkstore_app.supervisor.supervisor import Supervisor
from alkstore_app.worker.options import DEFAULT_CONCURRENCY, DEFAULT_GRACE_S, worker_options
from alkstore_domain.decisions import unwrap


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def worker(
    app: Annotated[str, typer.Argument(metavar="MODULE:APP", help="Where the App is, such as shop.tasks:app.")],
    queue: Annotated[
        list[str] | None, typer.Option(help="A queue to serve; repeat it for more. Default: those of the app's tasks.")
    ] = None,
    concurrency: Annotated[int, typer.Option(help="Jobs at a time in each process.")] = DEFAULT_CONCURRENCY,
    processes: Annotated[int, typer.Option(min=1, max=1024, help="Worker processes to keep running.")] = 1,
    grace: Annotated[float, typer.Option(help="Seconds that running jobs get to finish at a stop.")] = DEFAULT_GRACE_S,
    burst: Annotated[bool, typer.Option("--burst", help="Exit when nothing is ready or running.")] = False,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /metrics and /health on this port.")
    ] = None,
    metrics_host: Annotated[str, typer.Option(help="The address for those.")] = "127.0.0.1",
    url: UrlOption = None,
    log_level: Annotated[LogLevel, typer.Option(case_sensitive=False)] = LogLevel.INFO,
) -> None:
    """Run an app's tasks and consumers, fire its schedules, and do maintenance."""
    config = ChildConfig(app, unwrap(worker_options(queue, concurrency, grace, burst)), log_level.upper())
    configure_logging(config.log_level)
    if url is not None:
        os.environ["ALKSTORE_URL"] = url  # for an app that names no database of its own
    supervisor = Supervisor(config, processes)
    if metrics_port is not None:
        serve_metrics(metrics_host, metrics_port, supervisor.status)
    supervisor.run()
