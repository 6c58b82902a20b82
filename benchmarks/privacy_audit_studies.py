"""Synthetic networks with traps in them, run through the real steps, and read as the coordinator can read them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from privacy_audit_attacks import N_CONTINUOUS, View

import cohortium
from cohortium.analyses.protocol import MIN_SITES_FOR_MASKS
from cohortium.network.answers import add_up, open_answer
from cohortium.network.coordinator import Coordinator
from cohortium.network.exchange import Folder
from cohortium.network.inbox import Inbox
from cohortium.network.keys import load_key
from cohortium.network.ledger import Ledger, ledger_beside
from cohortium.network.roster import Roster
from cohortium.network.site import Site
from cohortium.network.survey import Survey
from cohortium.study.models.base import SITE_RESULTS
from cohortium.tables import load_site

CONTINUOUS = [f"x{index}" for index in range(N_CONTINUOUS)]
TERMS = " + ".join(["a", "b", "ward", *CONTINUOUS])
CONTROLS = [f"control{index}" for index in range(6)]
SIZE = 300
ORDINARY, OUTLIER = "an ordinary network", "one outlier"

_SHARED = {"baseline": "shared"}
ANALYSES = {
    "Cox": {"kind": "cox", "formula": f"Surv(time, event) ~ {TERMS}"},
    "Cox, shared baseline": {"kind": "cox", "formula": f"Surv(time, event) ~ {TERMS}"} | _SHARED,
    "Fine-Gray": {"kind": "fine-gray", "formula": f"Surv(time, cause) ~ {TERMS}"},
    "Fine-Gray, shared baseline": {"kind": "fine-gray", "formula": f"Surv(time, cause) ~ {TERMS}"} | _SHARED,
    "logistic": {"kind": "logistic", "formula": f"event ~ {TERMS}"},
    "logistic, per-site and robust": {
        "kind": "logistic",
        "formula": f"event ~ {TERMS}",
        "baseline": "per-site",
        "robust": True,
    },
    "Firth": {"kind": "logistic", "formula": f"event ~ {TERMS}", "firth": True, "intervals": "profile"},
    "Poisson": {"kind": "poisson", "formula": f"cause ~ {TERMS}"},
    "linear": {"kind": "linear", "formula": f"score ~ {TERMS}"},
    "Cox, meta-analysis": {"kind": "cox", "formula": f"Surv(time, event) ~ {TERMS}", "estimator": "meta"},
    "Fine-Gray, published": {"kind": "fine-gray", "formula": f"Surv(time, cause) ~ {TERMS}", "estimator": "published"},
    "hospital effects": {"kind": "hospital-effects", "formula": f"event ~ {TERMS}"},
    "hospital effects, disparity": {"kind": "hospital-effects", "formula": f"event ~ race + {TERMS}"},
    "difference in differences": {
        "kind": "did",
        "formula": f"event ~ {TERMS}",
        "outcomes": ["outcome"],
        "negative_controls": CONTROLS,
        "new_onset": True,
    },
}
PUBLISHED_ODAC = ANALYSES["Cox, shared baseline"] | {"estimator": "published"}


def patients(rng: np.random.Generator, size: int = SIZE) -> pl.DataFrame:
    x = rng.normal(size=(size, N_CONTINUOUS))
    risk = x[:, :4] @ [0.3, -0.3, 0.2, 0.1]
    time, censoring = rng.exponential(1500 * np.exp(-risk)), rng.uniform(1, 1000, size)
    event = (time < censoring).astype(int)
    outcomes = [f"{name}_{period}" for name in ("outcome", *CONTROLS) for period in ("pre", "post")]
    return pl.DataFrame(
        dict(zip(CONTINUOUS, x.T, strict=True))
        | {name: rng.binomial(1, 0.3, size) for name in ("a", "b", *outcomes)}
        | {"ward": rng.choice(["east", "north", "west"], size), "race": rng.choice(["one", "other"], size)}
        | {"time": np.minimum(time, censoring), "event": event, "cause": event * rng.integers(1, 3, size)}
        | {"score": risk + rng.normal(size=size)}
    )


def first_only(table: pl.DataFrame, name: str, first: object, rest: pl.Expr | object) -> pl.DataFrame:
    others = rest if isinstance(rest, pl.Expr) else pl.lit(rest)
    value = pl.when(pl.int_range(pl.len()) == 0).then(pl.lit(first)).otherwise(others)
    return table.with_columns(value.cast(table[name].dtype).alias(name))


@dataclass
class Trap:
    """Tables by site, for each revision. The first may be abandoned after some rounds."""

    revisions: list[dict[str, pl.DataFrame]]
    first_rounds: int = 99

    @property
    def covariates(self) -> np.ndarray:
        tables = [table.select(CONTINUOUS) for tables in self.revisions for table in tables.values()]
        return pl.concat(tables).unique(maintain_order=True).to_numpy()


def traps(seed: int) -> dict[str, Trap]:
    rng = np.random.default_rng(seed)
    usual = {site: patients(rng) for site in ("s1", "s2", "s3")}
    one = first_only(patients(rng, 1), "event", 1, 1).with_columns(cause=pl.lit(1, pl.Int64))
    two = {site: usual[site] for site in ("s1", "s2")}

    def lone(tables: dict[str, pl.DataFrame], **columns: tuple) -> dict[str, pl.DataFrame]:
        """The first patient of the first site has the first value of each pair, and everybody else the second."""
        whole = pl.concat(table.with_columns(site=pl.lit(site)) for site, table in tables.items())
        for name, (first, rest) in columns.items():
            whole = first_only(whole, name, first, rest)
        return {key[0]: table for key, table in whole.partition_by("site", as_dict=True, include_key=False).items()}

    a, b = pl.col("a"), pl.col("b")
    both = {"b": (1, b * (1 - a)), "a": (1, a)}
    leaving = {"time": (900.0, pl.col("time") * (1 - a) + a * 1e-3)}
    leaving |= {name: (0, pl.col(name) * (1 - a)) for name in ("event", "cause")}
    small_sites = {f"t{index}": patients(rng, 3).with_columns(a=1) for index in range(3)}
    grown = usual | {"s1": pl.concat([usual["s1"], one])}
    return {
        ORDINARY: Trap([usual]),
        "a site with one patient": Trap([usual | {"tiny": one}]),
        "one carrier": Trap([lone(usual, a=(1, 0))]),
        "one non-carrier": Trap([lone(usual, a=(0, 1))]),
        "one patient in the reference level": Trap(
            [lone(usual, ward=("east", pl.col("ward").replace("east", "west")))]
        ),
        "one carrier outside the small sites": Trap([lone(usual, a=(1, 0)) | small_sites]),
        "one carrier outside a site without events": Trap(
            [lone(usual, a=(1, 0)) | {"s4": patients(rng).with_columns(event=0, cause=0)}]
        ),
        "one carrier who does not leave at once": Trap([lone(usual, **leaving, a=(1, a))]),
        "one patient with both indicators": Trap([lone(usual, **both)]),
        "one patient with neither": Trap([lone(usual, b=(0, pl.max_horizontal(b, 1 - a)), a=(0, a))]),
        "one event": Trap([lone(usual, event=(1, 0), cause=(1, 0))]),
        "one event among carriers": Trap(
            [lone(usual, a=(1, a), event=(1, pl.col("event") * (1 - a)), cause=(1, pl.col("cause") * (1 - a)))]
        ),
        "one patient followed far longer": Trap(
            [lone(usual, time=(1900.0, pl.col("time")), event=(1, pl.col("event")))]
        ),
        OUTLIER: Trap([lone(usual, x19=(20.0, pl.col("x19")), event=(1, pl.col("event")))]),
        "two sites": Trap([two]),
        "two sites, one carrier at one": Trap([two | lone({"s1": usual["s1"]}, a=(1, 0))]),
        "two sites, one patient with both at one": Trap([two | lone({"s1": usual["s1"]}, **both)]),
        "one patient added after round 1": Trap([usual, grown], first_rounds=1),
        "one patient added after the result": Trap([usual, grown]),
        "a tiny site dropped after round 1": Trap([usual | {"tiny": one}, usual], first_rounds=1),
        "a tiny site dropped after the result": Trap([usual | {"tiny": one}, usual]),
        "a site with one carrier dropped after the result": Trap(
            [usual | lone({"s4": patients(rng)}, a=(1, 0)), usual]
        ),
    }


@dataclass
class Run:
    views: list[View] = field(default_factory=list)
    has_result: bool = False


def run(model: dict, trap: Trap, folder: Path, min_cell: int = 5, consents: tuple[str, ...] = ()) -> Run:
    """Every site says yes, and gives no consent by name but those listed."""
    names = {"coordinator", *(site for tables in trap.revisions for site in tables)}
    public = {name: cohortium.keygen(folder / f"{name}.key") for name in names}
    keys = {name: load_key(folder / f"{name}.key") for name in names}
    exchange, outcome = Folder(folder / "exchange"), Run()

    def ledger(name: str) -> Ledger:
        return Ledger(ledger_beside(folder / f"{name}.key"), name)

    def approve(review) -> None:
        if review.consents.keys() - {*SITE_RESULTS, *consents}:
            raise cohortium.CohortiumError("no consent")

    for revision, tables in enumerate(trap.revisions, 1):
        study = _study(model, revision, min_cell, public["coordinator"], {site: public[site] for site in tables})
        roster, view = Roster(study), View(len(study.design_columns))
        outcome.views.append(view)
        coordinator = Coordinator(roster, keys["coordinator"], ledger("coordinator"), exchange, consents)
        outcome.has_result = False
        try:
            designs = {site: load_site(study, table, site) for site, table in tables.items()}
            sites = [Site(roster, designs[site], keys[site], ledger(site), exchange) for site in tables]
            while not outcome.has_result and (revision > 1 or len(view.rounds) < trap.first_rounds):
                try:
                    for site in sites:
                        site.step(approve)
                finally:
                    _read_round(Survey(roster, exchange), keys["coordinator"], view)
                outcome.has_result = coordinator.step(make_way=lambda: None).result is not None
        except cohortium.CohortiumError:
            continue
    return outcome


def _study(model: dict, revision: int, min_cell: int, coordinator: str, sites: dict[str, str]) -> cohortium.Study:
    content = {"name": "audit", "revision": revision, "coordinator": coordinator, "model": model, "sites": sites}
    content |= {"levels": {"ward": ["east", "north", "west"]}, "privacy": {"min_cell": min_cell}}
    if model["formula"].startswith("Surv"):
        content["ranges"] = {"time": [0, 2000]}
    if "race" in model["formula"]:
        content["levels"]["race"] = ["one", "other"]
        content["disparity"] = {"column": "race", "group": "other", "reference": "one"}
    return cohortium.Study.from_dict(content)


def _read_round(survey: Survey, key, view: View) -> None:
    """Whatever the coordinator's key opens, even if its own checks would stop it from going on."""
    answers, arrays = Inbox(survey).valid, {}
    if len(survey.roster.sites) < MIN_SITES_FOR_MASKS:
        for site, answer in answers.items():
            arrays |= {f"{site}: {name}": values for name, values in add_up({site: answer}, key).total.summed.items()}
    if len(answers) == len(survey.roster.sites):
        arrays |= add_up(answers, key).total.summed
    for site, answer in answers.items():
        arrays |= {f"{site}, own: {name}": values for name, values in open_answer(answer, key).own.items()}
    view.rounds.append(arrays)
    if question := survey.question():
        view.requests.append(question.request)
