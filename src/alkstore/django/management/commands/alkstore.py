"""`manage.py alkstore`: the `alkstore` command, on the project's database and tasks."""

import argparse
import os
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from alkstore.cli._commands import run
from alkstore.django import _settings
from alkstore.django._app import get_app
from alkstore.django._testing import is_testing
from alkstore_app.app import registry_of


class Command(BaseCommand):
    help = "Run a worker, or look at and change jobs. `manage.py alkstore --help` lists the commands."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs="*", metavar="COMMAND", help="A command of alkstore's, and its options.")

    def run_from_argv(self, argv: list[str]) -> None:
        """Every option is alkstore's, `--help` too, except those that Django has already acted on."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--settings")
        parser.add_argument("--pythonpath")
        super().run_from_argv([*argv[:2], "--", *parser.parse_known_args(argv[2:])[1]])

    def handle(self, *args: str, **options: Any) -> None:
        if is_testing():
            raise CommandError("this command opens connections of its own; in a test, use app.drain() and app.store")
        settings = registry_of(get_app()).provider.settings
        # Each command reads these, unless a flag says otherwise.
        os.environ |= {
            "ALKSTORE_URL": _settings.database_url(),
            "ALKSTORE_SCHEMA": settings.schema,
            "ALKSTORE_POOLER": str(settings.pooler),
            "ALKSTORE_LISTEN_URL": settings.listen_url or "",
        }
        try:
            run(args, "manage.py alkstore", "alkstore.django.worker:app")
        except SystemExit as ended:
            if ended.code:  # after a success, the caller of `call_command` goes on
                raise
