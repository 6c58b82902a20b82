"""Every `respond` and `combine` in a process of its own must give the result of `run`, to 1e-9.

python benchmarks/separate_processes.py [SITES...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit

import cohortium

ROWS = 150
NUMBERS = ("estimate", "std_error", "conf_low", "conf_high")


def command(folder: Path, *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "cohortium", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def largest_difference(folder: Path, n_sites: int) -> float:
    rng, sites = np.random.default_rng(n_sites), [f"site{index}" for index in range(n_sites)]
    for site in sites:
        x = rng.normal(size=(3, ROWS))
        time, censoring = rng.exponential(np.exp(-0.3 * x.sum(axis=0))), rng.exponential(size=ROWS)
        table = {"time": np.minimum(time, censoring), "event": time < censoring}
        pl.DataFrame(table | {"tiny": x[0] * 1e-9, "plain": x[1], "huge": x[2] * 1e9}).write_csv(folder / f"{site}.csv")
    study = {
        "name": "processes",
        "coordinator": cohortium.keygen(folder / "coordinator.key"),
        "model": {"kind": "cox", "formula": "Surv(time, event) ~ tiny + plain + huge"},
        "sites": {site: cohortium.keygen(folder / f"{site}.key") for site in sites},
    }
    (folder / "study.toml").write_text(tomlkit.dumps(study))
    command(folder, "run", "study.toml", *(f"{site}.csv" for site in sites), "--out", "rehearsal")
    while not (folder / "exchange" / "result.json").exists():
        for site in sites:
            who = ["--site", site, "--key", f"{site}.key"]
            command(folder, "respond", "study.toml", f"{site}.csv", "--exchange", "exchange", *who, "--yes")
        command(folder, "combine", "study.toml", "--exchange", "exchange", "--key", "coordinator.key")
    real, rehearsed = (
        np.array([[row[name] for name in NUMBERS] for row in cohortium.Result.load(folder / place).estimates])
        for place in ("exchange", "rehearsal")
    )
    return np.abs(real / rehearsed - 1).max()


if __name__ == "__main__":
    differences = []
    for n_sites in map(int, sys.argv[1:] or (2, 3, 18, 200)):
        with tempfile.TemporaryDirectory() as scratch:
            differences.append(largest_difference(Path(scratch), n_sites))
        print(f"{n_sites} sites: largest relative difference from `run` {differences[-1]:.1e}", flush=True)
    sys.exit(not all(difference < 1e-9 for difference in differences))
