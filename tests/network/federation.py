"""Hospitals with synthetic patients, each with its own folder, key and copy of the study."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import tomlkit

import cohortium

NAMES = ("boston", "denver", "miami", "tulsa", "omaha")
LOGISTIC = {"kind": "logistic", "formula": "event ~ age + sex"}
COX = {"kind": "cox", "formula": "Surv(time, event) ~ age + sex"}


def patients(seed, size=120):
    rng = np.random.default_rng(seed)
    age, male = rng.normal(60, 10, size), rng.random(size) < 0.5
    risk = 0.03 * (age - 60) + 0.4 * male
    time, censoring = rng.exponential(300 * np.exp(-risk)), rng.uniform(50, 600, size)
    return pl.DataFrame(
        {
            "time": np.ceil(np.minimum(time, censoring)),
            "event": (time < censoring).astype(int),
            "age": age,
            "sex": np.where(male, "M", "F"),
            "score": risk + rng.normal(size=size),
        }
    )


def command(*arguments, **options):
    line = [sys.executable, "-m", "cohortium", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300, **options)


def assert_same(result, expected):
    assert [row["term"] for row in result.estimates] == [row["term"] for row in expected.estimates]
    for key in ("estimate", "std_error", "conf_low", "conf_high"):
        ours, theirs = ([row[key] for row in each.estimates] for each in (result, expected))
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=0)
    for key in ("rounds", "n_rows", "n_sites", "n_dropped", "sent", "warnings"):
        assert getattr(result, key) == getattr(expected, key)


class Federation:
    def __init__(self, root: Path, sites=3, model=LOGISTIC, tables=None, **more):
        self.root = root
        self.exchange = root / "exchange"
        self.options = {}
        names = NAMES[:sites] if sites <= len(NAMES) else [f"site-{index:03}" for index in range(sites)]
        self.tables = tables or {site: patients(seed) for seed, site in enumerate(names)}
        self.content = {
            "name": "trial",
            "coordinator": cohortium.keygen(self.key("coordinator")),
            "model": model,
            "levels": {"sex": ["F", "M"]},
            "sites": {site: cohortium.keygen(self.key(site)) for site in self.tables},
        } | more
        self.share()
        for site, table in self.tables.items():
            table.write_csv(self.data(site))

    @property
    def sites(self):
        return list(self.content["sites"])

    def key(self, party):
        return self.root / party / "private.key"

    def study(self, party="coordinator"):
        return self.root / party / "study.toml"

    def data(self, site):
        return self.root / site / "patients.csv"

    def share(self, **changes):
        """Send everybody the study file, with these changes."""
        self.content |= changes
        text = tomlkit.dumps(self.content)
        for party in ("coordinator", *self.sites):
            self.study(party).write_text(text, "utf-8")

    def edit(self, party, **changes):
        self.study(party).write_text(tomlkit.dumps(self.content | changes), "utf-8")

    def respond(self, site, **changes):
        options = {"exchange": self.exchange, "site": site, "key": self.key(site), "yes": True} | self.options
        return cohortium.respond(self.study(site), self.data(site), **(options | changes))

    def respond_all(self, but=(), **changes):
        for site in self.sites:
            if site not in but:
                self.respond(site, **changes)

    def combine(self, **changes):
        options = {"exchange": self.exchange, "key": self.key("coordinator")} | self.options
        return cohortium.combine(self.study(), **(options | changes))

    def revise(self, *drop):
        path = cohortium.revise(self.study(), drop=drop, exchange=self.exchange, key=self.key("coordinator"))
        self.content = tomlkit.parse(path.read_text()).unwrap()
        self.share()

    def status(self):
        return cohortium.status(self.study(), exchange=self.exchange, **self.options)

    def respond_line(self, site):
        where = ["--exchange", self.exchange, "--site", site, "--key", self.key(site)]
        return ["respond", self.study(site), self.data(site), *where]

    def combine_line(self):
        return ["combine", self.study(), "--exchange", self.exchange, "--key", self.key("coordinator")]

    def answer(self, site, round=1):
        (path,) = self.exchange.glob(f"round-{round}.{site}.{cohortium.Study.load(self.study(site)).hash[:8]}.answer")
        return path

    def request(self, round=2):
        (path,) = self.exchange.glob(f"round-{round}.*.request")
        return path

    def rehearsed(self):
        return cohortium.fit(self.study(), {site: self.data(site) for site in self.sites})

    def finish(self, **changes):
        """Go on to the result, which must be that of `run`."""
        for _ in range(20):
            self.respond_all(**changes)
            if result := self.combine().result:
                assert_same(result, self.rehearsed())
                return result
        raise AssertionError("no result")
