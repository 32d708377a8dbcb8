"""`alkstore dashboard`."""

from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated

import typer

from alkstore._extras import needing
from alkstore.cli._http import listen_on
from alkstore.cli._output import say
from alkstore.cli._store_options import Connect, connecting
from alkstore_domain.errors import InvalidArgument


@connecting()
def dashboard(
    connect: Connect,
    host: Annotated[str, typer.Option(help="Any but a loopback address needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on. 0 picks a free one.")] = 8700,
    token: Annotated[
        str | None, typer.Option(envvar="ALKSTORE_DASHBOARD_TOKEN", help="The password, with any user name.")
    ] = None,
    allow_host: Annotated[list[str] | None, typer.Option(help="A name that it is reached by; repeat for more.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Allow no changes.")] = False,
    mask: Annotated[
        list[str] | None, typer.Option(help="Hide the arguments with this name, such as '*token*'; repeat for more.")
    ] = None,
) -> None:
    """Serve the web dashboard, with /metrics and /health."""
    with needing("dashboard", "the dashboard"):
        import uvicorn

        from alkstore.dashboard import create_app
        from alkstore.dashboard._guard import is_loopback
    if token is None and not is_loopback(host):
        raise InvalidArgument(f"{host!r} is not a loopback address; set $ALKSTORE_DASHBOARD_TOKEN to serve on it")
    app = create_app(
        connect().store,
        token=token,
        allowed_hosts=[host, *(allow_host or ())],
        read_only=read_only,
        mask=partial(_matches_any, mask) if mask else None,
    )
    with listen_on(host, port) as listening:
        say(f"The dashboard is at http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", proxy_headers=False)).run([listening])


def _matches_any(patterns: list[str], name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)
