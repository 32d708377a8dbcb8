"""The web dashboard, as an ASGI app. It needs the `dashboard` extra."""

from alkstore._extras import needing

with needing("dashboard", "the dashboard"):
    from alkstore.dashboard._app import create_app

__all__ = ["create_app"]
