"""The `[model]` table of each kind of analysis."""

from importlib import import_module

from cohortium.study.models.base import Model

_REGRESSION = "regression.Regression"
KINDS = {
    "cox": _REGRESSION,
    "fine-gray": _REGRESSION,
    "logistic": _REGRESSION,
    "poisson": _REGRESSION,
    "linear": _REGRESSION,
    "hospital-effects": "hospital_effects.HospitalEffects",
    "did": "did.Did",
    "twin": "twin.Twin",
}


def model_class(kind: str) -> type[Model]:
    module, name = KINDS[kind].split(".")
    return getattr(import_module(f"{__name__}.{module}"), name)
