"""The studies that R has fitted too. `ask_r.py` stores its answers in `answers.json`."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from regression import datasets

import cohortium

ANSWERS = Path(__file__).with_name("answers.json")


@dataclass(frozen=True)
class Case:
    table: Callable[[], pd.DataFrame]
    model: dict
    levels: dict = field(default_factory=lambda: datasets.LEVELS)

    def where(self, **model):
        return replace(self, model=self.model | model)

    def edited(self, edit):
        return replace(self, table=lambda: edit(self.table()))

    def assigned(self, **columns):
        return self.edited(lambda table: table.assign(**columns))

    def study(self, **keys):
        levels = {name: levels for name, levels in self.levels.items() if name in self.table()}
        return cohortium.Study.from_dict({"name": "test", "model": self.model, "levels": levels} | keys)

    def fit(self, estimator="auto", **keys):
        return cohortium.fit(self.where(estimator=estimator).study(**keys), self.table())


def case(table, kind, formula, **model):
    return Case(table, {"kind": kind, "formula": formula} | model)


lung = case(datasets.lung, "cox", "Surv(time, event) ~ age + sex + ecog")
cgd = case(datasets.cgd, "cox", "Surv(time, event) ~ arm + age + sex + inheritance")
episodes = case(datasets.cgd_episodes, "cox", "Surv(start, stop, event) ~ arm + age + sex")
nwtco = case(datasets.nwtco, "cox", "Surv(time, event) ~ histology + stage + age_months")
late_entry = case(datasets.mgus2_by_age, "cox", "Surv(start, stop, event) ~ sex + hgb + mspike")
mgus2 = case(datasets.mgus2, "fine-gray", "Surv(time, event) ~ age + sex + mspike", cause=1)
melanoma = case(datasets.melanoma, "fine-gray", "Surv(time, event) ~ age + sex + thickness + ulcer", cause=1)
pbc = case(datasets.pbc, "fine-gray", "Surv(time, event) ~ age + sex + log_bilirubin", cause=1)
transplant = case(datasets.transplant, "fine-gray", "Surv(time, event) ~ age + sex + blood_group", cause=1)
contraception = case(datasets.contraception, "logistic", "use ~ age * urban + children")
relapse = case(datasets.nwtco_early, "logistic", "early_relapse ~ histology + stage + age_months")
endometrial = case(
    datasets.endometrial, "logistic", "high_grade ~ neovasculation + pulsatility + endometrium_height", firth=True
)
infections = case(datasets.cgd, "poisson", "infections ~ arm + age + sex + offset(log(exposure))")
weight_loss = case(datasets.lung, "linear", "weight_loss ~ age * sex + ecog")
separable = case(datasets.separable, "logistic", "y ~ " + " + ".join(f"x{n}" for n in range(1, 23)), firth=True)
deaths = mgus2.edited(lambda table: table.assign(event=(table.event == 2).astype(int)))
deaths = replace(deaths, model={"kind": "cox", "formula": mgus2.model["formula"]})

REFERENCE = {
    "cox_lung_per_site": lung,
    "cox_lung_shared": lung.where(baseline="shared"),
    "cox_lung_interaction": lung.where(formula="Surv(time, event) ~ age * sex"),
    "cox_lung_ties_shared_breslow": lung.where(baseline="shared", ties="breslow").assigned(
        time=lambda table: np.ceil(table.time / 30)
    ),
    "cox_cgd_sparse_sites": cgd,
    "cox_nwtco_ties_per_site_efron": nwtco,
    "cox_nwtco_ties_per_site_breslow": nwtco.where(ties="breslow"),
    "cox_nwtco_ties_shared_efron": nwtco.where(baseline="shared"),
    "cox_mgus2_delayed_entry_per_site": late_entry,
    "cox_mgus2_delayed_entry_shared": late_entry.where(baseline="shared"),
    "fine_gray_mgus2_per_site_cause1": mgus2,
    "fine_gray_mgus2_per_site_cause2": mgus2.where(cause=2),
    "fine_gray_mgus2_shared_cause1": mgus2.where(baseline="shared"),
    "fine_gray_mgus2_shared_cause2": mgus2.where(baseline="shared", cause=2),
    "fine_gray_melanoma_per_site": melanoma,
    "fine_gray_melanoma_shared": melanoma.where(baseline="shared"),
    "fine_gray_pbc_sparse_sites": pbc,
    "fine_gray_transplant_per_site_cause1": transplant,
    "fine_gray_transplant_per_site_cause2": transplant.where(cause=2),
    "logistic_contraception": contraception,
    "logistic_nwtco_rare": relapse,
    "firth_nwtco_rare": relapse.where(firth=True),
    "firth_endometrial": endometrial,
    "poisson_cgd": infections,
    "linear_lung": weight_loss,
}


def _weighted(base):
    return base.where(weights="w").assigned(w=lambda table: 0.25 + np.arange(len(table)) % 7 / 3)


def _with_both_baselines(cases):
    return {f"{name}, {b}": each.where(baseline=b) for name, each in cases.items() for b in ("per-site", "shared")}


OPTIONS = _with_both_baselines(
    {
        "cox, robust": lung.where(robust=True),
        "cox, robust, heavy ties": nwtco.where(robust=True),
        "cox, robust, Breslow": nwtco.where(robust=True, ties="breslow"),
        "cox, robust, late entry": late_entry.where(robust=True),
        "cox, weights": _weighted(lung),
        "cox, weights, heavy ties": _weighted(nwtco),
        "cox, weights, Breslow": _weighted(nwtco.where(ties="breslow")),
        "cox, weights, late entry": _weighted(late_entry),
        "cox, episodes": episodes,
        "cox, id": episodes.where(id="patient", robust=True),
        "cox, id, weights": _weighted(episodes.where(id="patient")),
        "cox, offset": lung.where(formula="Surv(time, event) ~ sex + ecog + offset(log(age))"),
        "logistic": contraception,
        "logistic, robust": contraception.where(robust=True),
        "logistic, weights": _weighted(contraception),
        "logistic, id": episodes.where(kind="logistic", formula="event ~ arm + age", id="patient", robust=True),
        "poisson": infections,
        "poisson, robust": infections.where(robust=True),
        "poisson, weights": _weighted(infections),
        "poisson, id": episodes.where(
            kind="poisson", formula="event ~ arm + age + offset(log(days))", id="patient", robust=True
        ),
        "linear": weight_loss,
        "linear, robust": weight_loss.where(robust=True),
        "linear, weights": _weighted(weight_loss),
        "linear, id": episodes.where(kind="linear", formula="log(days) ~ arm + age", id="patient", robust=True),
    }
)


def _at_first_site(**values):
    return lambda table: table.assign(**{name: table[name].mask(table.site == "s1", v) for name, v in values.items()})


def _one_patient_alone(table):
    return table.assign(site=["alone", *table.site[1:]])


def _short_follow_up(table):
    ended = (table.site == "s1") & (table.time > 12)
    return table.assign(time=table.time.mask(ended, 12), event=table.event.mask(ended, 0))


def _censored_first(table):
    early = np.arange(len(table)) % 10 == 0
    return table.assign(time=table.time.mask(early, 0.5), event=table.event.mask(early, 0))


def _rounded_two_ways(table):
    """Such as 0.1 + 0.2 beside 0.3."""
    tenths = np.ceil(table.time / 36)
    return table.assign(time=np.where(np.arange(len(table)) % 3, tenths / 10, 0.1 + (tenths - 1) * 0.1))


def _awkward_times(name, base):
    return {
        f"{name}, a site with no events": base.edited(_at_first_site(event=0)),
        f"{name}, a site with one patient": base.edited(_one_patient_alone),
        f"{name}, a level absent at a site": base.edited(_at_first_site(sex="F")),
        f"{name}, one covariate": base.where(formula="Surv(time, event) ~ age"),
        f"{name}, fractional times": base.assigned(time=lambda table: table.time / 12),
        f"{name}, unequal follow-up": base.edited(_short_follow_up),
        f"{name}, censored before the first event": base.edited(_censored_first),
        f"{name}, events at time 0": base.assigned(time=lambda table: table.time - 1),
        f"{name}, censoring tied with events": base.assigned(time=lambda table: np.ceil(table.time / 60)),
    }


_relapse_by_row = relapse.assigned(site=lambda table: [f"s{1 + row % 4}" for row in range(len(table))])

INPUTS = _with_both_baselines(
    _awkward_times("cox", deaths)
    | _awkward_times("fine-gray", mgus2)
    | {
        "cox, times that differ by rounding": deaths.edited(_rounded_two_ways),
        "cox, a column named log": deaths.assigned(log=lambda table: table.hgb).where(
            formula="Surv(time, event) ~ log + log(age)"
        ),
        "fine-gray, a site with none of the cause": mgus2.edited(lambda t: t[(t.site != "s1") | (t.event != 1)]),
        "fine-gray, a site with no competing event": mgus2.edited(lambda t: t[(t.site != "s1") | (t.event != 2)]),
        "fine-gray, a site with no censoring": mgus2.edited(lambda t: t[(t.site != "s1") | (t.event != 0)]),
        "fine-gray, no censoring at all": mgus2.edited(lambda t: t[t.event != 0]),
        "logistic, a site with no events": _relapse_by_row.edited(_at_first_site(early_relapse=0)),
        "logistic, a site with one patient": _relapse_by_row.edited(_one_patient_alone),
        "logistic, a level absent at a site": _relapse_by_row.edited(_at_first_site(histology="favourable")),
        "poisson, a site with one patient": infections.edited(_one_patient_alone),
        "linear, a site with one patient": weight_loss.edited(lambda t: _one_patient_alone(t.dropna())),
    }
)


def _split_at_two_and_ten_years(table):
    periods = {"early": (0, 24), "middle": (24, 120), "late": (120, np.inf)}
    pieces = [
        table[table.time > low].assign(
            start=low,
            stop=table.time.clip(upper=high),
            event=table.event * (table.time <= high),
            **{name: (table.sex == "M") * int(name == period) for name in periods},
        )
        for period, (low, high) in periods.items()
    ]
    return pd.concat(pieces)


_by_hand = deaths.assigned(patient=lambda table: table.index).edited(_split_at_two_and_ten_years)
_by_hand = _by_hand.where(formula="Surv(start, stop, event) ~ age + early + middle + late + mspike")
SPLIT_BY_HAND = _with_both_baselines(
    {"periods": _by_hand, "periods, robust": _by_hand.where(id="patient", robust=True)}
)

CASES = REFERENCE | OPTIONS | INPUTS | SPLIT_BY_HAND | {"separable": separable}


@cache
def answers():
    return json.loads(ANSWERS.read_bytes())["cases"]
