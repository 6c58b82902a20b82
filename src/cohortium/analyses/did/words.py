"""The titles of the tables, and the methods paragraph."""

from cohortium.analyses.result import Listing, Row
from cohortium.study.models.did import Did

CITATIONS = (
    "Zhang D. Empowering RCT with multi-site multi-source RWD: a statistical learning perspective. Dissertation, "
    "chapters 4 and 5.",
)

DISTANCE = (
    "The distance to the pooled fit is that of the propensity models. The risk ratios come from exact sums over the "
    "matched patients; slightly different scores would match some patients differently."
)

_EVENTS = "The four counts are matched patients with the outcome."
_TABLES = {
    "table_one": ("Patients by group, before matching", ""),
    "matching": ("Patients lost and kept in matching", ""),
    "balance": (
        "Balance before and after matching",
        "SMD is the difference in means, over the compared group's standard deviation before matching.",
    ),
    "propensity": ("Propensity model", "Each site also has its own intercept."),
    "uncalibrated": ("Risk ratios before calibration", _EVENTS),
    "negative_controls": (
        "Negative controls",
        f"{_EVENTS} A control covers the null if its interval includes 1 when it is calibrated by the others.",
    ),
    "bias": (
        "Systematic bias, and the test of parallel trends",
        "A small P rejects parallel trends; the calibrated ratios allow for that. Spread is the standard deviation "
        "of the log bias between outcomes. Coverage, leaving out one control at a time, should be near 95%.",
    ),
    "median": ("Risk ratios calibrated by the median control", "These withstand a minority of invalid controls."),
    "control_sets": ("Risk ratios calibrated by subsets of the negative controls", ""),
    "control_set_bias": ("Systematic bias in subsets of the negative controls", ""),
    "new_onset": (
        "Adjusted Poisson regression of new-onset outcomes",
        "All patients, matched or not, adjusted for site and the propensity model's terms, with robust errors. "
        "These ratios are not calibrated, and include differences that were there before the exposure.",
    ),
    "crude_incidence": (
        "Crude incidence against the test-negative cohort",
        "Patients with the outcome after the index date but not before it. P is from a two-proportion z-test.",
    ),
    "test_negative": (
        "The same analysis in the test-negative cohort",
        "These patients were not exposed, so their ratios should be near 1.",
    ),
}
_CALIBRATIONS = {
    "median": "by the median of the negative controls' estimates, allowing for the spread of the bias between outcomes",
    "published": "by the maximum-likelihood mean of the negative controls' estimates, treated as independent, "
    "with intervals that leave out the spread of the bias between outcomes",
}
_AUTO = (
    "under a normal distribution of systematic bias fitted to the negative controls, allowing for the correlation "
    "between outcomes and averaging over the uncertainty in that distribution"
)
_MULTIPLICITY = {"holm": "Holm's method", "fdr": "the method of Benjamini and Hochberg"}


def listing(name: str, rows: list[Row]) -> Listing:
    title, note = _TABLES[name]
    return Listing(title, rows, note)


def methods(model: Did, reference: str) -> str:
    exact = f", and exactly on {', '.join(model.exact)}" if model.exact else ""
    controls = "one reference patient" if model.ratio == 1 else f"up to {model.ratio} reference patients, weighted 1/k"
    correction = "" if model.estimator == "published" else " and half a patient added to each cell"
    return (
        f'Each level of {model.group} was compared with "{reference}" by negative-control-calibrated difference in '
        f"differences (NC-DiD). The propensity model, {model.formula}, was a logistic regression with an intercept "
        f"for each site. Within sites, each patient was matched to {controls}, without replacement, by greedy "
        f"nearest neighbour on the logit, within {model.caliper:g} of its standard deviation at the site{exact}. "
        "Risk ratios are the group-by-period interaction of a Poisson model, with errors clustered by patient"
        f"{correction}. {len(model.negative_controls)} negative control outcomes were declared. Ratios were "
        f"calibrated {_CALIBRATIONS.get(model.estimator, _AUTO)}. P-values were adjusted over the outcomes of each "
        f"comparison by {_MULTIPLICITY[model.multiplicity]}."
    )
