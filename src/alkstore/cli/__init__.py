"""The `alkstore` command."""

import gc


def main() -> None:
    gc.set_threshold(100_000)  # most of a command's time is imports, which leave no garbage to look for
    # Here, so that a worker's child processes do not load the command-line libraries.
    from alkstore.cli._commands import run

    try:
        run()
    finally:
        gc.freeze()  # the process is ending, and the interpreter would collect several times on its way out
