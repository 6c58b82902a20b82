"""What a regression's report says of its method."""

from cohortium.analyses.regression.layout import Layout

MEASURES = {
    "cox": "Hazard ratio",
    "fine-gray": "Subdistribution hazard ratio",
    "logistic": "Odds ratio",
    "poisson": "Rate ratio",
    "linear": "Mean difference",
}
_MODELS = {
    "cox": "a Cox proportional hazards model",
    "fine-gray": "a Fine-Gray model of the subdistribution hazard",
    "logistic": "a logistic regression",
    "poisson": "a Poisson regression",
    "linear": "a linear regression",
}
COX = "Cox DR. Regression models and life-tables. J R Stat Soc B. 1972;34:187-220."
FINE_GRAY = (
    "Fine JP, Gray RJ. A proportional hazards model for the subdistribution of a competing risk. "
    "J Am Stat Assoc. 1999;94:496-509."
)
FIRTH = "Firth D. Bias reduction of maximum likelihood estimates. Biometrika. 1993;80:27-38."
_PROFILE = (
    "Heinze G, Schemper M. A solution to the problem of separation in logistic regression. Stat Med. 2002;21:2409-2419."
)
ODAC = (
    "Duan R, Luo C, Schuemie MJ, et al. Learning from local to global: an efficient distributed algorithm for "
    "modeling time-to-event data. J Am Med Inform Assoc. 2020;27:1028-1036."
)


def model_sentence(layout: Layout) -> str:
    model = layout.model
    baseline = "baseline hazard" if model.is_survival else "intercept"
    words = [f"We fitted {_MODELS[model.kind]}"]
    if len(layout.setting.sites) > 1:
        shared = model.baseline == "shared"
        words.append(f" with one {baseline} for all sites" if shared else f" with a separate {baseline} for each site")
    if model.firth:
        words.append(", using Firth's penalised likelihood")
    if model.is_survival:
        words.append(f", using {model.ties.capitalize()}'s method for tied times")
    if model.weights:
        words.append(f", weighted by {model.weights}")
    return "".join(words) + "."


def methods(layout: Layout) -> str:
    model = layout.model
    sentences = [model_sentence(layout)]
    if not layout.is_pooled and len(layout.setting.sites) > 1:
        sums = "masked sums, of which only network totals could be read" if layout.setting.masked else "sums"
        sentences.append(f"No patient rows were shared: sites exchanged {sums}.")
        sentences.append(
            "The sums of squares and products give the pooled fit exactly."
            if model.kind == "linear"
            else "From a starting value built on local fits, the derivatives of the network's log-likelihood were "
            f"extrapolated to its maximum, until the estimated distance to it was under {layout.tolerance:g} "
            "standard errors."
        )
    if layout.shares_hazard:
        sentences.append(
            "The partial likelihood was approximated by a Poisson model on intervals of time, with exposure measured "
            "by the pooled Nelson-Aalen estimate."
        )
    if model.uses_sandwich:
        sentences.append(f"Standard errors are robust (sandwich){', clustered by patient' if model.id else ''}.")
    if model.firth or model.intervals == "profile":
        sentences.append("Intervals are 95% profile-likelihood limits.")
    else:
        sentences.append(f"Intervals are 95% {'t' if model.kind == 'linear' else 'Wald'} limits.")
    sentences.append("Rows with a missing value were left out.")
    return " ".join(sentences)


def notes(layout: Layout) -> list[str]:
    if not layout.shares_hazard:
        return []
    return [
        "The shared baseline hazard is approximated on intervals of time, so that no covariate sums by event time "
        "leave a site. The approximation usually moves an estimate by under 0.05 standard errors, and the distance "
        "to the pooled fit allows for it only roughly."
    ]


def citations(layout: Layout) -> list[str]:
    model = layout.model
    cited = {"cox": [COX], "fine-gray": [FINE_GRAY]}.get(model.kind, []) + [FIRTH, _PROFILE] * model.firth
    return cited + [ODAC] * (model.is_survival and not layout.is_pooled and len(layout.setting.sites) > 1)
