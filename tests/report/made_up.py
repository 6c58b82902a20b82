"""Made-up results, in shapes that real studies give."""

import math
from dataclasses import replace

import numpy as np

from cohortium import Result
from cohortium.analyses.result import Listing
from cohortium.inference.intervals import wald

AWKWARD = [
    "<script>alert(1)</script>",
    "=1+1",
    '"><img src=x onerror=alert(1)>',
    "$5 to $\\bad{",
    "{{ 7 * 7 }}",
    "@SUM(A1)",
    "_Zürich & Köln",
    "bell\x07\x1b[2J",
    "unbroken" * 20,
    "a name of many words " * 8,
]
UNKNOWN = dict.fromkeys(("estimate", "std_error", "conf_low", "conf_high", "p_value"))


def small(**changes):
    """Hazard ratios of 1.02, 0.5 and 2."""
    result = Result(
        estimates=[
            {"term": "age"} | wald(math.log(1.02), 0.01),
            {"term": "sex[M]"} | wald(math.log(0.5), 0.2),
            {"term": "heart_disease"} | wald(math.log(2), 0.5),
        ],
        measure="Hazard ratio",
        is_ratio=True,
        n_rows=1200,
        distance_to_pooled=0.004,
        details={"n_events": 165},
        warnings=["Few events for so many terms."],
        methods="We fitted a Cox model with a baseline hazard for each site.",
        citations=["Cox DR. Regression models and life-tables. J R Stat Soc B. 1972;34:187-220."],
        study={
            "name": "Survival after surgery",
            "model": {"kind": "cox", "formula": "Surv(days, died) ~ age + sex + heart_disease", "estimator": "auto"},
            "levels": {"sex": ["F", "M"]},
            "privacy": {"min_cell": 5},
        },
        n_sites=3,
        rounds=2,
        n_dropped=14,
        dropped={"age": 3, "sex": 12},
        sent=[["How many patients and events", "A starting fit"], ["The score and information"]],
    )
    return replace(result, **changes)


def rows_for(terms, seed=0, **labels):
    rng = np.random.default_rng(seed)
    return [labels | {"term": term} | wald(rng.normal(0, 0.4), rng.uniform(0.05, 0.4)) for term in terms]


def curve(rate, key="survival", **labels):
    rows = []
    for time in range(100, 1801, 100):
        value = math.exp(-rate * time) if key == "survival" else 0.5 - 0.5 * math.exp(-rate * time)
        at_risk = int(12_000 * math.exp(-2 * rate * time)) if time < 1800 else "<5"
        limits = {"conf_low": value - time * 1e-5, "conf_high": value + time * 1e-5}
        rows.append(labels | {"time": time, "at_risk": at_risk, key: value} | limits)
    return rows


def full():
    result = small()
    terms = [row["term"] for row in result.estimates]
    sites = [row for seed, site in enumerate(("Boston", "Denver")) for row in rows_for(terms, seed, site=site)]
    sites += [{"site": "Miami", "term": term} | UNKNOWN | {"note": "Too few events."} for term in terms]
    shifts = {"auto": 0.002, "meta": 0.4, "pooled": 0}
    compared = [
        {"estimator": estimator, "term": row["term"]}
        | wald(row["estimate"] + shift * row["std_error"], row["std_error"])
        for estimator, shift in shifts.items()
        for row in result.estimates
    ]
    keys = ("variable", "level", "patients", "percent", "events", "mean", "sd")
    table_one = [
        ("age", None, 1200, None, 165, 71.234, 5.31),
        ("sex", "F", 700, 58.33, "<5", None, None),
        ("sex", "M", 500, 41.67, ">160", None, None),
    ]
    tables = {
        "cohort_flow": Listing("Cohort", [{"step": "All", "patients": 5000}, {"step": "Adults", "patients": 1214}]),
        "table_one": Listing("The patients", [dict(zip(keys, row, strict=True)) for row in table_one]),
        "proportional_hazards": Listing(
            "Tests of proportional hazards",
            [{"term": term, "chi_square": 0.3 * 7**i, "df": 1, "p_value": 0.6 / 40**i} for i, term in enumerate(terms)],
            "A small P suggests that an effect changes over time.",
        ),
        "curves": Listing("Survival", curve(0.0005)),
        "site_estimates": Listing("Each site's own estimates", sites),
        "comparison": Listing("The same study by other estimators", compared),
    }
    return replace(result, tables=tables)


def eighty_terms():
    rows = rows_for([f"diagnosis_{index}" for index in range(79)])
    return small(estimates=[*rows, {"term": "rare"} | wald(1.5, 40)])


def causes():
    terms = ["age", "sex[M]", "heart_disease"]
    model = {"kind": "fine-gray", "formula": "Surv(days, outcome) ~ age + sex + heart_disease"}
    return small(
        estimates=rows_for(terms, 1, cause=1) + rows_for(terms, 2, cause=2),
        measure="Subdistribution hazard ratio",
        details={"n_events": [{"cause": 1, "value": 100}, {"cause": 2, "value": 65}]},
        tables={"curves": Listing("Incidence", curve(5e-4, "incidence", cause=1) + curve(2e-4, "incidence", cause=2))},
        study=small().study | {"model": model},
    )


def strata():
    years = [str(year) for year in range(2016, 2023)]
    curves = [row for index, year in enumerate(years) for row in curve(1e-4 * (index + 1), by=year)]
    return small(
        estimates=[row for year in years for row in rows_for(["age", "sex[M]"], int(year), by=year)],
        tables={"curves": Listing("Survival", curves)},
        study=small().study | {"by": "year"},
    )


def dollars():
    """Coefficients of very different sizes."""
    values = {"Intercept": (51234.5, 900), "age": (12345.678, 1500), "sex[M]": (-48000, 21000), "income": (3e-9, 1e-9)}
    return small(
        estimates=[{"term": term} | wald(*value) for term, value in values.items()],
        measure="Mean difference",
        is_ratio=False,
        details={},
        study=small().study | {"model": {"kind": "linear", "formula": "cost ~ age + sex + income"}},
    )


def awkward():
    """Text that is markup, a formula or far too long, wherever a user's text can stand."""
    everything = " ".join(AWKWARD)
    tests = [{"variable": text, "level": text, "patients": 5} for text in AWKWARD]
    return small(
        estimates=[row for by in (AWKWARD[0], AWKWARD[-1]) for row in rows_for(AWKWARD, by=by)],
        warnings=[everything],
        notes=[everything],
        methods=everything,
        citations=AWKWARD,
        dropped=dict.fromkeys(AWKWARD, 1),
        sent=[AWKWARD],
        tables={
            "table_one": Listing(AWKWARD[0], tests, everything),
            "curves": Listing("Survival", curve(3e-4, by=AWKWARD[3]) + curve(5e-4, by=AWKWARD[-1])),
        },
        study=small().study | {"name": f"</title>{AWKWARD[0]}", "by": AWKWARD[1], "levels": {"x": AWKWARD}},
    )


ALL = {make.__name__: make for make in (small, full, eighty_terms, causes, strata, dollars, awkward)}
