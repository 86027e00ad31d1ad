"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import io
import os
import sys

from streamrank.errors import StreamrankError


def main() -> None:
    # Before numpy loads. Its threads would only compete with the fold and the broker.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The fold makes millions of objects and no cycles.
    gc.set_threshold(200_000, 20, 100)
    # A name that the locale cannot spell is shown by its escapes.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        run_app()
    finally:
        # Spares the exit a walk over everything that is still alive.
        gc.freeze()


def run_app() -> None:
    from streamrank.cli.app import app

    try:
        app()
    except (StreamrankError, OSError) as error:
        from streamrank.cli.tables import printable

        sys.exit(f"error: {printable(str(error), keep_newlines=True)}")
