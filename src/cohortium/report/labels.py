"""Names from a result, as a reader wants them."""

import re
from collections.abc import Mapping
from typing import Any

from cohortium.analyses.result import Result

PART_KEYS = ("by", "cause", "group")
"""The keys that tell apart analyses which ran side by side."""

_KINDS = {
    "cox": "Cox regression",
    "fine-gray": "Fine-Gray regression",
    "logistic": "Logistic regression",
    "poisson": "Poisson regression",
    "linear": "Linear regression",
    "hospital-effects": "Hospital effects",
    "did": "Difference in differences",
    "twin": "Digital twin",
}
_ESTIMATORS = {
    "auto": "Cohortium",
    "meta": "Meta-analysis",
    "published": "Published method",
    "average": "Average of sites",
    "pooled": "Pooled",
}
_HEADERS = {
    "p_value": "P",
    "p_adjusted": "Adjusted P",
    "coverage_rate": "Coverage",
    "lower_limit_rate": "Lower 95% limit",
    "upper_limit_rate": "Upper 95% limit",
    "df": "df",
    "chi_square": "Chi-square",
    "std_error": "SE",
    "variance_saved_share": "Variance saved",
    "treatment_p_value": "P, arms differ",
}
_CAPITALS = re.compile(r"\b(sd|se|smd|ci|rmse|r2)\b")


def model_of(result: Result) -> dict[str, Any]:
    return result.study.get("model", {})


def study_name(result: Result) -> str:
    return result.study.get("name", "Result")


def analysis_name(result: Result) -> str:
    model = model_of(result)
    return "Firth logistic regression" if model.get("firth") else _KINDS.get(model.get("kind", ""), "Analysis")


def estimator_name(estimator: str) -> str:
    return _ESTIMATORS.get(estimator, estimator)


def column_name(key: str, result: Result) -> str:
    if key == "by":
        name = result.study.get("by", "stratum")
        return capitalised(name) if name.islower() else name
    if key == "term" and model_of(result).get("kind") == "did":
        return "Outcome"
    words = _CAPITALS.sub(lambda word: word[0].upper(), key.replace("_", " ").replace("10000", "10,000"))
    return _HEADERS.get(key) or capitalised(words)


def part_name(row: Mapping[str, Any], result: Result) -> str:
    """Which analysis a row comes from: "Year: 2020, Cause: death"."""
    return ", ".join(f"{column_name(key, result)}: {row[key]}" for key in PART_KEYS if row.get(key) is not None)


def term_labels(result: Result) -> dict[str, str]:
    """ "sex[M]" becomes "sex (M vs F)", and "heart_disease" "heart disease". Other terms keep their names."""
    terms: list[str] = [row["term"] for row in result.estimates]
    labels = {term: term.replace("_", " ") for term in terms if term.isidentifier()}
    for column, levels in result.study.get("levels", {}).items():
        name = column.replace("_", " ")
        labels |= {f"{column}[{level}]": f"{name} ({level} vs {levels[0]})" for level in levels[1:]}
    return {term: labels.get(term, term) for term in terms}


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_sentence(text: str) -> str:
    return text[:1].lower() + text[1:]
