"""The result of a comparison estimator, with the words that go with it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cohortium.analyses.published.pooling import by_reason
from cohortium.analyses.regression.answer import answer
from cohortium.analyses.regression.knowledge import Knowledge
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.wording import COX, FINE_GRAY, FIRTH, ODAC, model_sentence
from cohortium.analyses.result import Listing, Result
from cohortium.arrays import Array, Matrix, Vector

_SURROGATE = (
    "Jordan MI, Lee JD, Yang Y. Communication-efficient distributed statistical inference. "
    "J Am Stat Assoc. 2019;114:668-681."
)
_DISSERTATION = (
    "Zhang D. Empowering RCT with multi-site multi-source RWD: a statistical learning perspective. Dissertation, "
    "chapters 2 and 3."
)
_META = "a fixed-effect meta-analysis of the sites' own fits, weighted by their inverse covariance matrices"
_FIRTH_MEAN = "the mean of the sites' own Firth fits, weighted by size"


def described(
    layout: Layout,
    known: Knowledge,
    coefficients: Vector,
    covariance: Matrix,
    kept: Array,
    left_out: Mapping[str, str],
    tables: Mapping[str, Listing],
    leads: Sequence[str] = (),
) -> Result:
    """`left_out` says why, for each site whose patients are not in the estimate. `leads` maximised a surrogate."""
    model = layout.model
    reasons = [None if is_kept else "is a level that none of the fitted sites has" for is_kept in kept]
    result = answer(layout, known, next(iter(known.cases)), coefficients * kept, covariance, reasons, None)
    sentences = [model_sentence(layout), _estimator(layout, leads)]
    if left_out:
        sentences.append(f"Of the {len(layout.setting.sites)} sites, {len(left_out)} could not be included.")
    if model.uses_sandwich:
        sentences.append("Standard errors are robust (sandwich).")
    sentences.append("Intervals are 95% Wald limits. Rows with a missing value were left out.")
    citations = {"cox": [COX], "fine-gray": [FINE_GRAY]}.get(model.kind, []) + [FIRTH] * model.firth
    if leads:
        citations += [_SURROGATE] + [ODAC] * (model.kind == "cox")
    if model.estimator == "published" and (model.firth or model.kind == "fine-gray"):
        citations.append(_DISSERTATION)
    return replace(
        result,
        details=result.details | {"sites_left_out": [{"site": site, "reason": why} for site, why in left_out.items()]},
        tables=result.tables | dict(tables),
        warnings=by_reason("The estimates leave out", left_out) + result.warnings,
        notes=[],
        methods=" ".join(sentences),
        citations=citations,
    )


def _estimator(layout: Layout, leads: Sequence[str]) -> str:
    model = layout.model
    if model.estimator == "average":
        return "The estimate is the mean of the sites' own unpenalised fits, weighted by size."
    start = _FIRTH_MEAN if model.firth and model.estimator == "published" else _META
    if not leads:
        return f"The estimate is {start}."
    name = {"fine-gray": " (ODACoRH)", "cox": " (ODAC)" * model.shares_hazard}.get(model.kind, "")
    surrogate = f"{'first' if model.firth else 'second'}-order surrogate of the network's likelihood{name}"
    if len(leads) == 1:
        return f"Starting from {start}, the lead site, {leads[0]}, maximised a {surrogate}."
    return (
        f"Starting from {start}, {len(leads)} sites each maximised a {surrogate}, and the estimate is their "
        "inverse-variance mean."
    )
