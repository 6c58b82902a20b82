"""The synthetic jobs on which the regressions are timed: 10 sites and 20 covariates, half of them 0/1."""

import multiprocessing
import re
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import at_most, timed

import cohortium
from cohortium.simulate.cox import network

ROWS = 1_000_000
SITES = 10
COVARIATES = [f"x{number}" for number in range(1, 21)]


def table(rows: int = ROWS, event_rate: float = 0.3) -> pl.DataFrame:
    """Rows in random order, with `time`, the same in whole `days`, `event`, and a `cause` of 1 or 2 for each event."""
    rng = np.random.default_rng(2)
    columns = network(rng, [rows // SITES] * SITES, event_rate, len(COVARIATES))
    columns |= {"days": np.ceil(columns["time"]), "cause": columns["event"] * rng.integers(1, 3, rows)}
    return pl.DataFrame(columns)[rng.permutation(rows)]


def study(kind: str, response: str, **model: object) -> cohortium.Study:
    formula = f"{response} ~ {' + '.join(COVARIATES)}"
    return cohortium.Study.from_dict({"name": "speed", "model": {"kind": kind, "formula": formula} | model})


def check_same(result: cohortium.Result, slopes: object, within: float) -> None:
    """A time counts only if both sides found the same answer, to `within` standard errors."""
    rows = result.estimates[-len(COVARIATES) :]
    gaps = [abs(row["estimate"] - slope) / row["std_error"] for row, slope in zip(rows, slopes, strict=True)]
    if max(gaps) > within:
        raise SystemExit(f"The peer's answer is {max(gaps):.2g} standard errors from ours.")


def check_growth(name: str, job: cohortium.Study, small: pl.DataFrame, large: pl.DataFrame) -> bool:
    first, second = (timed(lambda frame=frame: cohortium.fit(job, frame)) for frame in (small, large))
    what = f"{name}: time at {len(large):,} rows ({second.seconds:.3g} s) over time at {len(small):,}"
    return at_most(what, second.seconds / first.seconds, 1.2 * len(large) / len(small))


def check_memory(name: str, job: cohortium.Study, frame: pl.DataFrame) -> bool:
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as fresh_process:
        frame.write_ipc(path := Path(folder, "table.arrow"))
        peak = fresh_process.apply(_peak_bytes, (job.to_dict(), path))
    what = f"{name}: peak memory beyond the input frame ({peak / 1e6:.0f} MB) over the design matrix"
    return at_most(what, peak / (8 * len(frame) * len(COVARIATES)), 3)


def _peak_bytes(content: dict, path: Path) -> int:
    """Resident memory, as Linux counts it, so that what Polars allocates is seen too."""

    def resident(key: str) -> int:
        return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    job = cohortium.Study.from_dict(content)
    with path.open("rb") as file:
        frame = pl.read_ipc(file.read())
    cohortium.fit(job, frame.head(20_000))  # loads the modules
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    cohortium.fit(job, frame)
    return resident("VmHWM") - before
