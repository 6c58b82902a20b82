"""Every analysis through `fit`, `run`, and `respond` with `combine`, as one side of the job at a time changes.

    python benchmarks/speed_grid.py [--shape SHAPE ...] [ANALYSIS ...]

`fit` starts from a frame. `run` is the whole command, from a Parquet file to the report. The network's time adds up
every site's and the coordinator's steps in every round, files and report included, in one process.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import tomlkit
from common import hardware, markdown_table, timed

import cohortium
from cohortium.simulate.cox import network


class Shape(NamedTuple):
    rows: int = 100_000
    terms: int = 20
    sites: int = 3
    is_tied: bool = False


SHAPES = {
    "base": Shape(),
    "1,000 rows": Shape(rows=1_000),
    "10,000,000 rows": Shape(rows=10_000_000),
    "3 terms": Shape(terms=3),
    "200 terms": Shape(terms=200),
    "200 sites": Shape(sites=200),
    "30 distinct times": Shape(is_tied=True),
}
CONTROLS = [f"control{number}" for number in range(6)]
ANALYSES = {
    "Cox": ("Surv(time, event)", {"kind": "cox"}),
    "Cox, shared": ("Surv(time, event)", {"kind": "cox", "baseline": "shared"}),
    "Fine-Gray": ("Surv(time, cause)", {"kind": "fine-gray", "cause": 1}),
    "logistic": ("event", {"kind": "logistic"}),
    "Firth": ("event", {"kind": "logistic", "firth": True}),
    "Poisson": ("cause", {"kind": "poisson"}),
    "linear": ("time", {"kind": "linear"}),
    "hospital effects": ("event", {"kind": "hospital-effects"}),
    "did": ("event", {"kind": "did", "outcomes": ["outcome"], "negative_controls": CONTROLS}),
    "twin": ("time", {"kind": "twin", "treatment": "event", "negative_controls": [f"{c}_pre" for c in CONTROLS]}),
}
TRIAL_SIZE = 500


def table_of(shape: Shape) -> pl.DataFrame:
    rng = np.random.default_rng(list(shape))
    columns = network(rng, [shape.rows // shape.sites] * shape.sites, 0.3, shape.terms)
    size = len(columns["time"])
    if shape.is_tied:
        columns["time"] = np.ceil(30 * columns["time"] / columns["time"].max())
    columns["cause"] = columns["event"] * rng.integers(1, 3, size)
    for name in ("outcome", *CONTROLS):
        columns |= {f"{name}_{when}": (rng.random(size) < 0.2).astype(np.int8) for when in ("pre", "post")}
    return pl.DataFrame(columns)[rng.permutation(size)]


def through_network(folder: Path, study: Path, sites: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        keys, exchange = {name: Path(scratch, f"{name}.key") for name in ("coordinator", *sites)}, Path(scratch, "x")
        public = {name: cohortium.keygen(key) for name, key in keys.items()}
        roster = {"coordinator": public.pop("coordinator"), "sites": public}
        approved = cohortium.Study.from_dict(cohortium.Study.load(study).to_dict() | roster)
        while not (exchange / "result.json").exists():
            for site in sites:
                data = folder / f"{site}.parquet"
                cohortium.respond(approved, data, exchange=exchange, site=site, key=keys[site], yes=True)
            cohortium.combine(approved, exchange=exchange, key=keys["coordinator"])


def measure(name: str, shape: Shape, table: pl.DataFrame, folder: Path) -> str:
    response, model = ANALYSES[name]
    if shape.is_tied and "Surv" not in response:
        return ""
    formula = f"{response} ~ " + " + ".join(f"x{number + 1}" for number in range(shape.terms))
    content = {"name": "grid", "model": model | {"formula": formula}, "ranges": {"time": [0, table["time"].max()]}}
    (study := folder / "study.toml").write_text(tomlkit.dumps(content))
    is_twin = model["kind"] == "twin"
    files = ["trial.parquet", "--external", "all.parquet"] if is_twin else ["all.parquet"]
    command = [sys.executable, "-m", "cohortium", "run", study, *files, "--out", name]
    ways = [
        lambda: cohortium.fit(study, folder / files[0], external=table) if is_twin else cohortium.fit(study, table),
        lambda: subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL),
        lambda: through_network(folder, study, table["site"].unique().to_list()),
    ]
    timings = [timed(way, 1 + (way is ways[0] and shape.rows < 1e6)) for way in ways[: 3 - is_twin]]
    cell = " / ".join(f"{each.seconds:.2g}" if each.seconds < 10 else f"{each.seconds:.0f}" for each in timings)
    print(f"{name}, {shape}: {cell}; {timings[0].value.rounds} rounds", file=sys.stderr, flush=True)
    return cell


def column(shape: Shape, names: list[str]) -> list[str]:
    table = table_of(shape)
    with tempfile.TemporaryDirectory() as folder:
        table.write_parquet(Path(folder, "all.parquet"))
        table_of(shape._replace(rows=TRIAL_SIZE, sites=1)).write_parquet(Path(folder, "trial.parquet"))
        for (site,), rows in table.group_by("site"):
            rows.write_parquet(Path(folder, f"{site}.parquet"))
        return [measure(name, shape, table, Path(folder)) for name in names]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("analyses", nargs="*", metavar="ANALYSIS", help=f"of: {'; '.join(ANALYSES)}")
    parser.add_argument("--shape", action="append", choices=list(SHAPES))
    arguments = parser.parse_args()
    if unknown := set(arguments.analyses) - ANALYSES.keys():
        parser.error(f"unknown analysis: {', '.join(unknown)}")
    names, shapes = arguments.analyses or list(ANALYSES), arguments.shape or list(SHAPES)
    columns = [column(SHAPES[shape], names) for shape in shapes]
    print(f"{hardware()}. Seconds: fit / run / network.\n")
    print(markdown_table(["", *shapes], zip(names, *columns, strict=True)))
