"""The command line: one thin module a command, and the only code that prints.

A command's module imports the library inside its function, so that ``--help`` loads none of it.
"""

import gc
import signal
import sys


def main() -> None:
    """Run the command line as a process of its own."""
    # Importing makes a million objects that live to the end, and each collection walks them all.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # removes drafts
    from eigenlens.cli.app import run

    try:
        sys.exit(run(sys.argv[1:]))
    finally:
        gc.freeze()  # spares the collections at exit
