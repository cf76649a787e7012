"""The command line: one thin module a command, and the only code that prints.

A command's module imports the library inside its function, so that ``--help`` loads none of it.
"""

import gc
import os
import signal
import sys


def main() -> None:
    """Run the command line as a process of its own."""
    # Importing makes a million objects that live to the end, and each collection walks them all.
    gc.set_threshold(1_000_000)
    # A notebook hands down its own back end, and Matplotlib refuses one that is not installed here.
    os.environ["MPLBACKEND"] = "agg"
    # Idle BLAS threads would spin for a tenth of a second, on cores that our own need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    for stream in ("stdout", "stderr"):
        if getattr(sys, stream) is None:  # closed by whoever started us
            setattr(sys, stream, open(os.devnull, "w"))  # noqa: PTH123, SIM115
    for name in ("SIGTERM", "SIGHUP"):  # exiting removes drafts; nohup's choice stands
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, frame: sys.exit(128 + number))
    try:
        from eigenlens.cli.app import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:  # before Typer is there to catch it
        sys.exit(128 + signal.SIGINT)
    finally:
        gc.freeze()  # spares the collections at exit
