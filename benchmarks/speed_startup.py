"""A small `respond`, from start to exit, against importing NumPy and Polars.

python benchmarks/speed_startup.py
"""

import compileall
import contextlib
import io
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit
from common import at_most, hardware

import cohortium

REPEATS = 7
ROWS = 1_000
SITES = ("boston", "denver", "miami")
MODELS = {
    "cox": "Surv(time, event) ~ age + sex",
    "logistic": "event ~ age + sex",
    "hospital-effects": "event ~ age + sex",
}


def seconds(*arguments: object) -> np.ndarray:
    """On the clock, and of CPU."""

    def now() -> np.ndarray:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])

    start = now()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return now() - start


def set_up(folder: Path, kind: str) -> Path:
    rng = np.random.default_rng(0)
    for site in SITES:
        table = {
            "time": rng.integers(1, 999, ROWS),
            "event": rng.binomial(1, 0.3, ROWS),
            "age": rng.normal(60, 10, ROWS),
            "sex": rng.choice(["F", "M"], ROWS),
        }
        pl.DataFrame(table).write_csv(folder / f"{site}.csv")
    study = {
        "name": "start-up",
        "coordinator": cohortium.keygen(folder / "coordinator.key"),
        "model": {"kind": kind, "formula": MODELS[kind]},
        "levels": {"sex": ["F", "M"]},
        "sites": {site: cohortium.keygen(folder / f"{site}.key") for site in SITES},
    }
    (folder / "study.toml").write_text(tomlkit.dumps(study))
    return folder / "study.toml"


def time_round(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each repeat starts from a copy, so that the answer is worked out, entered and written every time."""
    ours, imports = [], []
    for _ in range(REPEATS):
        copy = Path(shutil.copytree(folder, folder.with_name("copy")))
        where = ["--exchange", copy / "exchange", "--site", "boston", "--key", copy / "boston.key"]
        ours.append(seconds("-m", "cohortium", "respond", copy / "study.toml", copy / "boston.csv", *where, "--yes"))
        imports.append(seconds("-c", "import numpy, polars"))
        shutil.rmtree(copy)
    return np.min(ours, axis=0), np.min(imports, axis=0)


def main() -> bool:
    print(hardware())
    compileall.compile_dir(Path(cohortium.__file__).parent, quiet=1)  # as pip does on installing
    met = []
    for kind in MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "study")).mkdir()
            study, exchange = set_up(folder, kind), folder / "exchange"
            for round in (1, 2):
                ours, imports = time_round(folder)
                times = f"{ours[0]:.2f} s against {imports[0]:.2f} s; CPU {ours[1] / imports[1]:.2f}x"
                met.append(at_most(f"respond, {kind}, round {round} ({times})", ours[0] / imports[0], 2))
                if round == 1:
                    with contextlib.redirect_stdout(io.StringIO()):
                        for site in SITES:
                            data, key = folder / f"{site}.csv", folder / f"{site}.key"
                            cohortium.respond(study, data, exchange=exchange, site=site, key=key, yes=True)
                    cohortium.combine(study, exchange=exchange, key=folder / "coordinator.key")
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
