"""Reproduce both papers. Finished cells are kept, so a stopped run carries on."""

import argparse
import subprocess
import sys

from benchmarks.harness import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true", help="first forget every stored cell")
    parser.add_argument("--docs", action="store_true", help="rewrite the docs' tables and figures")
    flags = [f"--{name}" for name, given in vars(parser.parse_args()).items() if given]
    statuses = [
        subprocess.call([sys.executable, "-m", f"benchmarks.{paper}", *flags], cwd=ROOT)
        for paper in ("qpcanet", "low_rank")
    ]
    sys.exit(any(statuses))


if __name__ == "__main__":
    main()
