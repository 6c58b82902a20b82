"""What the benchmarks share: timing beside a peer, running R, and Markdown tables."""

import gc
import json
import math
import os
import platform
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

OUTPUT = Path(__file__).parent / "output"

# The same rule as `timed`, for a peer that runs in R.
_R_PRELUDE = """
timed <- function(work, repeats = 3) {
  runs <- replicate(repeats, { gc(); system.time(value <<- work()) })
  list(seconds = min(runs["elapsed", ]), cpu_seconds = min(runs["user.self", ] + runs["sys.self", ]))
}
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    value: Any = None
    """What the work returned, so that a benchmark can check that both sides gave the same answer."""


def timed(work: Callable[[], Any], repeats: int = 3) -> Timing:
    """The fastest of several runs, which leaves out imports, compilation and other programs' load."""
    walls, cpus, value = [], [], None
    for _ in range(repeats):
        value = None
        gc.collect()
        wall, cpu = time.perf_counter(), time.process_time()
        value = work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return Timing(min(walls), min(cpus), value)


def compare(job: str, ours: Timing, peer_name: str, peer: Timing, target: float | None = None) -> bool:
    """Print how many times faster we are. Returns whether that meets the target."""
    ratio = peer.seconds / ours.seconds
    met = target is None or ratio >= target
    verdict = "" if target is None else f" (target {target:g}x: {'met' if met else 'MISSED'})"
    print(
        f"{job}: Cohortium {ours.seconds:.3g} s, {peer_name} {peer.seconds:.3g} s, {ratio:.1f}x faster{verdict}; "
        f"CPU {ours.cpu_seconds:.3g} s and {peer.cpu_seconds:.3g} s",
        flush=True,
    )
    return met


def at_most(what: str, value: float, limit: float) -> bool:
    """Print a ratio that has an upper limit, such as memory or growth. Returns whether it is within it."""
    print(f"{what}: {value:.2f}x (target at most {limit:g}x: {'met' if value <= limit else 'MISSED'})", flush=True)
    return value <= limit


def run_r(code: str, **tables: Mapping[str, Any] | pl.DataFrame) -> Any:
    """Run R code in which each keyword is a data frame, and return its last value through JSON.

    The code may call `timed(function() ...)`, which gives the fields of a `Timing` and leaves the work's result in
    `value`. Numbers travel as raw doubles: that is exact, and fast at a million rows.
    """
    if not shutil.which("Rscript"):
        raise SystemExit("This benchmark needs R. See benchmarks/requirements.txt.")
    with tempfile.TemporaryDirectory() as folder:
        loads = [_store_for_r(name, pl.DataFrame(table), Path(folder)) for name, table in tables.items()]
        save = "jsonlite::write_json(answer, 'answer.json', digits = NA, auto_unbox = TRUE, na = 'null')"
        Path(folder, "job.R").write_text("\n".join([_R_PRELUDE, *loads, f"answer <- {{\n{code}\n}}", save]), "utf-8")
        subprocess.run(["Rscript", "job.R"], cwd=folder, check=True)
        return json.loads(Path(folder, "answer.json").read_bytes())


def _store_for_r(name: str, table: pl.DataFrame, folder: Path) -> str:
    lines = [f"{name} <- list()"]
    for index, column in enumerate(table):
        file = f"{name}{index}"
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            column.cast(pl.Float64).to_numpy().tofile(folder / file)
            read = f"readBin('{file}', 'double', {len(table)})"
        else:
            column.to_frame().write_csv(folder / file, quote_style="always")
            read = f"read.csv('{file}', colClasses = 'character', na.strings = '')[[1]]"
        lines.append(f"{name}[[{json.dumps(column.name)}]] <- {read}")
    return "\n".join([*lines, f"{name} <- list2DF({name})"])


def hardware() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}, Python {platform.python_version()}"


def mean_with_error(values: Iterable[float], digits: int = 2, unit: str = "") -> str:
    """A simulation's mean, with its Monte Carlo standard error in brackets. NaN marks a run without an answer."""
    known = np.array([value for value in values if not math.isnan(value)], dtype=float)
    if len(known) < 2:
        return "no answer" if len(known) == 0 else f"{known[0]:z.{digits}f}{unit}"
    return f"{known.mean():z.{digits}f}{unit} ({known.std(ddof=1) / math.sqrt(len(known)):.{digits}f})"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
