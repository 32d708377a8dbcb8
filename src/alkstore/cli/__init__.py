"""The `alkstore` command."""


def main() -> None:
    # Here, so that a worker's child processes do not load the command-line libraries.
    from alkstore.cli._commands import run

    run()
