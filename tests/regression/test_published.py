"""The comparison estimators, against the papers' formulas worked with statsmodels and SciPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from regression import cases
from regression.cases import answers
from regression.measures import assert_close, column, distance
from scipy.optimize import root
from scipy.special import expit

from cohortium.errors import FitError, PrivacyError, StudyError
from cohortium.network.rehearsal import rehearse
from cohortium.tables import load_sites

FORMULA = "event ~ age + sex + mspike"
# But for ODAC, a surrogate takes its errors from `auto`, which promises them to 2%.
AUTO_ERRORS = 0.02
TERMS = ["age", "sex[M]", "mspike"]


def unequal_sites(table):
    """Old patients apart, so that the sites' fits differ and the surrogates have work to do."""
    table = table.dropna(subset=["mspike", "hgb"])
    return table.assign(site=np.where(table.age > 80, "old", np.where(table.site == "s1", "small", "large")))


cox = cases.deaths.edited(unequal_sites)
logistic = cox.where(kind="logistic", formula=FORMULA)
firth = logistic.where(firth=True)
ROWS = cox.table()
SITES = dict(list(ROWS.groupby("site")))


def design(rows):
    return np.c_[np.ones(len(rows)), rows.age, rows.sex == "M", rows.mspike]


def cox_model(rows, **more):
    return sm.PHReg(rows.time, design(rows)[:, 1:], rows.event, **{"ties": "efron"} | more)


PEERS = {
    "cox": (cox, cox_model),
    "logistic": (logistic, lambda rows: sm.GLM(rows.event, design(rows), sm.families.Binomial())),
    "poisson": (logistic.where(kind="poisson"), lambda rows: sm.GLM(rows.event, design(rows), sm.families.Poisson())),
    "linear": (
        cox.where(kind="linear", formula="hgb ~ age + sex + mspike"),
        lambda rows: sm.OLS(rows.hgb, design(rows)),
    ),
}


def local_fits(model, **options):
    fits = [model(rows).fit(tol=1e-13, **options) for rows in SITES.values()]
    return [(np.asarray(fit.params), np.asarray(fit.cov_params())) for fit in fits]


def inverse_variance(fits):
    covariance = np.linalg.inv(sum(np.linalg.inv(each) for _, each in fits))
    return covariance @ sum(np.linalg.solve(each, estimate) for estimate, each in fits), covariance


def by_size(fits):
    shares = [len(rows) / len(ROWS) for rows in SITES.values()]
    pairs = list(zip(shares, fits, strict=True))
    return sum(share * fit[0] for share, fit in pairs), sum(share**2 * fit[1] for share, fit in pairs)


def as_answer(estimate, covariance):
    terms = ["Intercept", *TERMS][-len(estimate) :]
    return {"term": terms, "estimate": estimate, "std_error": np.sqrt(np.diag(covariance))}


def solved(score, start):
    solution = root(score, start, tol=1e-12)
    assert np.abs(score(solution.x)).max() < 1e-6
    return solution.x


def surrogate_fit(local, pooled, scale, start):
    tilt, bend = pooled.score(start) - scale * local.score(start), pooled.hessian(start) - scale * local.hessian(start)
    estimate = solved(lambda b: scale * local.score(b) + tilt + bend @ (b - start), start)
    return estimate, np.linalg.inv(-scale * local.hessian(estimate) - bend)


@pytest.mark.parametrize("kind", PEERS)
@pytest.mark.parametrize(("estimator", "combine"), [("meta", inverse_variance), ("average", by_size)])
def test_one_round_estimators(kind, estimator, combine):
    case, model = PEERS[kind]
    result, fits = case.fit(estimator), local_fits(model)
    assert_close(result, as_answer(*combine(fits)))
    assert result.rounds == 1
    shown = pd.DataFrame(result.tables["site_estimates"].rows)
    for site, fit in zip(SITES, fits, strict=True):
        assert_close(shown[shown.site == site].to_dict("list"), as_answer(*fit))


def test_meta_analysis_with_robust_errors():
    fits = local_fits(PEERS["logistic"][1], cov_type="HC0")
    assert_close(logistic.where(robust=True).fit("meta"), as_answer(*inverse_variance(fits)))


def test_cochran_s_q():
    fits = local_fits(cox_model)
    mean = inverse_variance(fits)[0]
    q = sum((estimate - mean) @ np.linalg.solve(covariance, estimate - mean) for estimate, covariance in fits)
    (row,) = cox.fit("meta").tables["heterogeneity"].rows
    assert (row["chi_square"], row["df"]) == (pytest.approx(q), 6)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("baseline", ["shared", "per-site"])
def test_odac(baseline, ties):
    pooled = cox_model(ROWS, ties=ties, strata=ROWS.site if baseline == "per-site" else None)
    start = inverse_variance(local_fits(lambda rows: cox_model(rows, ties=ties)))[0]
    fits = [surrogate_fit(cox_model(rows, ties=ties), pooled, len(ROWS) / len(rows), start) for rows in SITES.values()]
    estimate, covariance = inverse_variance(fits)
    result = cox.where(baseline=baseline, ties=ties).fit("published")
    assert_close(result, as_answer(estimate, 3 * covariance), errors=1e-6 if baseline == "shared" else AUTO_ERRORS)
    assert result.rounds == 3


@pytest.mark.parametrize("kind", ["logistic", "poisson"])
@pytest.mark.parametrize("lead", [None, "old"])
def test_the_lead_site_s_surrogate(kind, lead):
    case, model = PEERS[kind]
    rows, start = SITES[lead or "large"], inverse_variance(local_fits(model))[0]
    estimate = surrogate_fit(model(rows), model(ROWS), len(ROWS) / len(rows), start)[0]
    result, pooled = case.where(estimator="published", lead=lead).fit("published"), case.fit("pooled")
    assert_close(result, as_answer(estimate, np.array(case.fit().details["covariance"])))
    assert 0 <= result.distance_to_pooled - distance(result, pooled) <= 0.05


def firth_score(rows, coefficients):
    z = design(rows)
    mean = expit(z @ coefficients)
    covariance = np.linalg.inv(z.T * (mean * (1 - mean)) @ z)
    leverages = mean * (1 - mean) * (z @ covariance * z).sum(axis=1)
    return z.T @ (rows.event - mean + leverages * (0.5 - mean)), covariance


def one_round_firth():
    estimates = [solved(lambda b, rows=rows: firth_score(rows, b)[0], np.zeros(4)) for rows in SITES.values()]
    return by_size([(b, firth_score(rows, b)[1]) for b, rows in zip(estimates, SITES.values(), strict=True)])


def test_one_round_firth():
    assert_close(firth.where(rounds=1).fit("published"), as_answer(*one_round_firth()))


def test_two_round_firth():
    lead, start = SITES["large"], one_round_firth()[0]
    tilt = firth_score(ROWS, start)[0] * len(lead) / len(ROWS) - firth_score(lead, start)[0]
    estimate = solved(lambda b: firth_score(lead, b)[0] + tilt, start)
    covariance = np.array(firth.fit().details["covariance"])
    assert_close(firth.fit("published"), as_answer(estimate, covariance), estimates=2e-3)


def test_the_simple_average_is_of_plain_fits():
    assert_close(firth.fit("average"), logistic.fit("average"))


def test_a_poor_start_is_pointed_out():
    assert "far from the pooled fit" in cases.CASES["cox_lung_shared"].fit("published").warnings[0]
    assert "from the pooled fit" in cases.contraception.fit("published").warnings[0]
    assert not cox.where(baseline="shared").fit("published").warnings


def test_a_surrogate_without_a_maximum_is_an_error():
    with pytest.raises(FitError, match="no maximum"):
        cases.endometrial.fit("published")


@pytest.mark.parametrize(
    "name",
    [
        "fine_gray_mgus2_per_site_cause1",
        "fine_gray_mgus2_per_site_cause2",
        "cox_mgus2_delayed_entry_shared",
        "cox_nwtco_ties_shared_efron",
        "cox, times that differ by rounding, shared",
        "cox, weights, heavy ties, per-site",
        "linear_lung",
    ],
)
def test_at_large_sites_the_published_estimator_is_r_s_pooled_fit(name):
    assert_close(cases.CASES[name].fit("published"), answers()[name], 1e-3, 1e-3 if "shared" in name else AUTO_ERRORS)


@pytest.mark.parametrize("estimator", ["meta", "published"])
def test_causes_share_the_rounds(estimator):
    result = cases.mgus2.where(cause=None).fit(estimator)
    assert column(result, "cause").tolist() == [1, 1, 1, 2, 2, 2]
    assert_close(replace(result, estimates=result.estimates[3:]), cases.mgus2.where(cause=2).fit(estimator))


@pytest.mark.parametrize("case", [cox.where(baseline="shared"), logistic, firth], ids=["ODAC", "logistic", "firth"])
def test_a_covariate_near_1e9(case):
    far, near = (case.assigned(age=ROWS.age + shift).fit("published") for shift in (1e9, 0))
    assert_close(
        replace(far, estimates=far.estimates[-3:]), replace(near, estimates=near.estimates[-3:]), 1e-3, AUTO_ERRORS
    )


def test_a_site_without_a_level_informs_the_other_coefficients():
    women = cox.edited(lambda table: table[(table.site != "small") | (table.sex == "F")])
    result = women.fit("meta")
    assert [row["term"] for row in result.tables["site_estimates"].rows if row["site"] == "small"] == ["age", "mspike"]
    assert result.n_rows == len(women.table())


@pytest.mark.parametrize("estimator", ["meta", "published"])
def test_a_level_that_nobody_has(estimator):
    result = replace(logistic, levels={"sex": ["F", "M", "X"]}).fit(estimator)
    assert [row["term"] for row in result.estimates if row["estimate"] is None] == ["sex[X]"]
    others = replace(result, estimates=[row for row in result.estimates if row["estimate"] is not None])
    assert_close(others, logistic.fit(estimator), errors=1e-6 if estimator == "meta" else AUTO_ERRORS)


def test_a_separated_site_is_named_and_still_joins_the_surrogate():
    separated = logistic.assigned(event=ROWS.event.mask((ROWS.site == "small") & (ROWS.sex == "M"), 0))
    meta = separated.fit("meta")
    assert meta.details["sites_left_out"] == [{"site": "small", "reason": "no finite estimate on its own"}]
    assert "small" in meta.warnings[0]
    assert_close(meta, separated.edited(lambda table: table[table.site != "small"]).fit("meta"))
    assert separated.fit("published").n_rows == len(ROWS)


def sent_by(case, site):
    """Every array that a site sends under `published`, by round, and the result."""
    study, rounds = case.where(estimator="published").study(ranges={"time": [0, 1200]}), []
    result = rehearse(study, load_sites(study, case.table()), lambda request, sums, total: rounds.append(sums[site]))
    return rounds, result


@pytest.mark.parametrize("case", [cox, cox.where(baseline="shared"), firth], ids=["cox", "ODAC", "firth"])
def test_a_lone_small_site_sends_nothing_of_its_patients(case):
    few, others = (pd.concat([ROWS, ROWS[rows].assign(site="tiny")]) for rows in (slice(0, 3), slice(3, 7)))
    (first, result), (second, _) = (sent_by(replace(case, table=table.copy), "tiny") for table in (few, others))
    np.testing.assert_equal([vars(sums) for sums in first], [vars(sums) for sums in second])
    assert [row["site"] for row in result.details["sites_left_out"]] == ["tiny"]
    assert_close(result, case.fit("published"))


def test_one_of_two_sites_is_too_small():
    large = cox.edited(lambda table: table[table.site == "large"])
    result = large.edited(lambda table: pd.concat([table, ROWS[:3].assign(site="tiny")])).fit("published")
    assert_close(result, large.fit("pooled"))


@pytest.mark.parametrize("name", ["cox_lung_per_site", "cox_lung_shared"])
def test_several_small_sites_join_through_masked_sums(name):
    rounds, result = sent_by(cases.CASES[name], "inst33")
    readable = {key.split("/")[-1] for sums in rounds for key, values in sums.own.items() if values.any()}
    assert readable <= {"status", "times"}
    assert result.n_rows == answers()[name]["n_rows"]
    assert distance(result, answers()[name]) < 0.1


def test_auto_shows_each_site_s_estimates_with_consent():
    assert "site_estimates" not in cox.fit().tables
    assert cox.fit(privacy={"site_results": True}).tables["site_estimates"] == cox.fit("meta").tables["site_estimates"]


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        (cox.where(lead="nowhere"), StudyError, "nowhere"),
        (cases.lung.where(lead="inst33"), FitError, '"inst33" cannot lead'),
        (cases.mgus2.where(baseline="shared"), StudyError, "per-site"),
        (cases.pbc, PrivacyError, "No site has an estimate"),
        (cox.assigned(event=0), FitError, '"event" has no events'),
        (logistic.assigned(dose=0.1).where(formula=FORMULA + " + dose"), FitError, "dose"),
        (cox.assigned(months=12 * ROWS.age).where(formula="Surv(time, event) ~ age + months"), FitError, "months"),
    ],
    ids=["unknown lead", "small lead", "shared Fine-Gray", "only small sites", "no events", "constant", "collinear"],
)
def test_what_cannot_be_done_is_said(case, error, message):
    with pytest.raises(error, match=message):
        case.fit("published")
