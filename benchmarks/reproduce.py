"""Rerun the papers' simulations: `python benchmarks/reproduce.py [NAME ...] [--runs N] [--out FOLDER]`.

Each module in `papers/` offers `reproduce(out, runs)`, which draws its figure in `out` and returns a Markdown section.
"""

import argparse
import time
from importlib import import_module
from pathlib import Path

from common import OUTPUT

PAPERS = sorted(path.stem for path in Path(__file__).with_name("papers").glob("[!_]*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Rerun the papers' simulations with Cohortium's estimators.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(PAPERS)}; all by default")
    parser.add_argument("--runs", type=int, help="runs for each setting, in place of each simulation's own number")
    parser.add_argument("--out", type=Path, default=OUTPUT, help="the folder for the figures and sections")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(PAPERS):
        parser.error(f"there is no paper called {', '.join(sorted(unknown))}. Choose from {', '.join(PAPERS)}.")
    if arguments.runs is not None and arguments.runs < 2:
        parser.error("a Monte Carlo error needs at least 2 runs.")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or PAPERS:
        started = time.perf_counter()
        section = import_module(f"papers.{name}").reproduce(arguments.out, arguments.runs)
        path = arguments.out / f"{name}.md"
        path.write_text(section.strip() + "\n", "utf-8")
        print(f"{section.strip()}\n\nWrote {path} in {time.perf_counter() - started:.0f} s.\n", flush=True)


if __name__ == "__main__":
    main()
