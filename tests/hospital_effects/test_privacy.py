"""What a coordinator can work out from this analysis's totals, and the rules that limit it."""

import numpy as np
import polars as pl
import pytest
from hospital_effects.studies import patients, rounds_of, study, with_hospital
from scipy.special import expit

from cohortium import fit
from cohortium.analyses.hospital_effects.curves import curve_sums
from cohortium.analyses.hospital_effects.hospital import Terms
from cohortium.analyses.hospital_effects.slopes import slope_sums
from cohortium.analyses.whole import WholeStudy
from cohortium.errors import FitError, PrivacyError
from cohortium.tables import load_sites

GROUP, X1, X2, SHARE = 1, 2, 3, 5


def with_a_lone_patient(seed):
    """The smallest network that may run, and the covariates of one hospital's only patient of the group."""
    table = patients(seed, 3, 330, mean=-0.5).with_columns(
        site="s" + (pl.int_range(pl.len()) % 3).cast(str), group=(pl.int_range(pl.len()) < 102).cast(int)
    )
    table = with_hospital(table, "lone", 80, 100 + seed, group=np.arange(80) == 0, event=np.arange(80) % 3 == 0)
    return table, np.array(table.filter(site="lone", group=1).select("x1", "x2").row(0))


def carriers_mean(information):
    """If the group's row rests on one patient, this is that patient's distance from the centre."""
    return information[GROUP, [X1, X2]] / information[GROUP, GROUP]


def guesses(seen):
    """Every way of reading the group's row: each total, each difference of rounds, and within hospitals."""
    first, *fits = (total.part("analysis") for _, _, total in seen[:3])
    matrices = [first["slope_information"], *(total["information"][:-1, :-1] for total in fits)]
    within = [matrix - matrix[SHARE] for matrix in matrices[1:]]
    differences = [matrices[1] - matrices[0], matrices[2] - matrices[0], matrices[2] - matrices[1]]
    found = [matrix[GROUP, [X1, X2]] for matrix in (*matrices, *within, *differences)]
    return [
        *found,
        *map(carriers_mean, differences),
        *(total["score"][[X1, X2]] for total in fits),
        fits[1]["disparity_gradient"][[X1, X2]],
    ]


def test_a_hospitals_only_patient_of_the_group_cannot_be_recovered():
    truths, unprotected, found = [], [], []
    for seed in range(40):
        table, truth = with_a_lone_patient(seed)
        seen, _ = rounds_of(study(), table)
        assert not any(answer.own for _, answers, _ in seen for answer in answers.values())
        assert not seen[0][1]["lone"].summed["analysis/slope_information"][GROUP].any()
        lone = Terms(study()).hospital(load_sites(study(), table)[0])
        unprotected.append(carriers_mean(slope_sums(lone, np.arange(6) < SHARE).summed["slope_information"]))
        truths.append(truth)
        found.append(guesses(seen))

    def explained(guess):
        return np.corrcoef(np.ravel(truths), np.ravel(guess))[0, 1] ** 2

    assert explained(unprotected) > 0.95
    assert max(map(explained, np.swapaxes(found, 0, 1))) < 0.15


def test_the_rate_curve_hides_the_sickest_patient_where_a_fine_grid_would_not():
    """The poles of a rational function through the totals are the patients' odds."""

    def error(effects, expected, degree, logits):
        """Loewner's pencil, from alternate points."""
        points = np.exp(-effects)
        left, right, high, low = points[::2, None], points[1::2], expected[::2, None], expected[1::2]
        scale = np.sqrt(left * right) / (left - right)
        plain, shifted = scale * (high - low), scale * (left * high - right * low)
        rows, values, columns = np.linalg.svd(plain)
        poles = np.linalg.eigvals(rows[:, :degree].T @ shifted @ columns[:degree].T / values[:degree, None])
        return np.abs(np.log(np.abs(poles)) - logits.max()).min()

    fine, ours = [], []
    for seed in range(30):
        logits = np.random.default_rng(seed).normal(-2, 1, 100)
        grid = np.arange(-6, 8.1, 0.25)
        fine.append(error(grid, expit(logits + grid[:, None]).sum(axis=1), 12, logits))
        sums = sum(curve_sums(np.exp(part), 3.0) for part in np.split(logits, 4))
        ours.append([error(3 * np.cos(np.linspace(0, np.pi, 9)), sums[0], degree, logits) for degree in (2, 3, 4)])
    assert np.median(fine) < 0.01
    assert np.median(ours, axis=0).min() > 0.1


def test_a_small_hospital_sends_only_counts_in_round_one():
    seen, _ = rounds_of(study(), with_hospital(patients(), "three", 3))
    sums = seen[0][1]["three"].summed
    weighted = [name for name, values in sums.items() if values.dtype.kind == "f" and values.any()]
    assert weighted == ["analysis/crude"]


@pytest.mark.parametrize("estimator", ["auto", "published"])
def test_every_site_sends_the_same_shapes_and_words(estimator):
    table = with_hospital(with_hospital(patients(), "three", 3), "empty", 3, x1=np.nan)
    seen, _ = rounds_of(study(model={"estimator": estimator}, privacy={"site_results": True}), table)
    for _, answers, _ in seen:
        forms = [
            [
                (name, values.shape, values.dtype, sums.meanings[name])
                for name, values in (sums.summed | sums.own).items()
            ]
            for sums in answers.values()
        ]
        assert all(form == forms[0] for form in forms)


def test_no_hospital_is_named_without_consent():
    assert study().model.consents(study()) == {}
    assert "site01" not in fit(study(), patients()).to_json()
    published = study(model={"estimator": "published"})
    assert set(published.model.consents(published)) == {"site-results", "hospital-intercepts"}


def test_with_consent_a_hospital_with_few_events_is_still_not_shown():
    table = with_hospital(patients(), "two events", 50, event=np.arange(50) < 2)
    table = with_hospital(with_hospital(table, "three", 3, event=0), "no events", 50, event=0)
    rows = fit(study(privacy={"site_results": True}), table).tables["hospital_effects"].rows
    shown = {row["site"]: row["estimate"] is not None for row in rows}
    assert [shown[site] for site in ("two events", "three", "no events")] == [False, False, True]


def first(count):
    return (pl.int_range(pl.len()) < count).cast(int)


def every(step):
    return (pl.int_range(pl.len()) % step == 0).cast(int)


NUMBER = pl.col("site").rank("dense")


@pytest.mark.parametrize("estimator", ["auto", "published"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"group": every(21)}, "96 group = 1 patients, but a disparity needs at least 100"),
        ({"x3": every(500)}, 'fewer than 5 patients where "x3"'),
        ({"event": every(500)}, "fewer than 5 patients with an event"),
        ({"event": pl.col("event") * (1 - pl.col("group"))}, "No patient where"),
        (
            {"event": pl.col("event") * (pl.col("group") * pl.col("event")).cum_sum().le(2).or_(pl.col("group") == 0)},
            "observed rate",
        ),
        ({"group": ((NUMBER % 2 == 0) | (first(1) == 1)).cast(int)}, "Nearly every hospital has only"),
    ],
)
def test_totals_that_rest_on_too_few_patients_stop_the_study_after_the_counts(estimator, change, message):
    with pytest.raises((PrivacyError, FitError), match=message):
        fit(study(model={"estimator": estimator}), patients().with_columns(**change))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x3": (NUMBER <= 2).cast(int)}, 'fewer than 3 hospitals where "x3"'),
        ({"group": (NUMBER <= 2) * every(2)}, "fewer than 3 hospitals with group = 1 patients"),
    ],
)
def test_totals_that_single_out_a_hospital_need_its_consent(change, message):
    table = patients(0, 8, 3000).with_columns(**change)
    with pytest.raises(PrivacyError, match=message):
        fit(study(), table)
    assert fit(study(privacy={"site_results": True}), table).rounds <= 5


def test_a_hospitals_only_patient_needs_many_unlike_hospitals_to_hide_among():
    alike = patients().with_columns(group=every(2))
    for table in (patients(0, 5), alike):
        with pytest.raises(PrivacyError, match="only one or two usable patients"):
            fit(study(), with_hospital(table, "lone", 3).head(len(table) + 1))
    assert fit(study(), with_hospital(patients(), "lone", 3).head(2001)).n_rows == 2001


def test_round_one_of_two_revisions_does_not_differ_by_the_added_patient():
    cosines = []
    for seed in range(20):
        table = patients(seed, 3, 900).sort(pl.len().over("site"), "site")
        old, new = (rounds_of(study(disparity=None), rows)[0][0][2] for rows in (table.head(899), table))
        gap = (new["analysis/weighted_means"] - old["analysis/weighted_means"])[[X1, X2]]
        added = np.array(table.select("x1", "x2").row(-1))
        cosines.append(gap @ added / np.linalg.norm(gap) / np.linalg.norm(added))
    assert np.mean(cosines) < 0.5


def test_a_sites_own_floor_wins():
    table = patients().with_columns(x3=every(50))
    seen, _ = rounds_of(study(), table)
    designs = load_sites(study(), table)
    strict = WholeStudy(study(), [design.site for design in designs], floor=41)
    with pytest.raises(PrivacyError, match='fewer than 41 patients where "x3"'):
        strict.contribute(strict.prepare(designs[0]), seen[1][0])


def test_a_network_too_small_for_a_curve_has_effects_but_no_rates():
    chosen = study("event ~ x1", None, privacy={"site_results": True, "min_cell": 1})
    seen, result = rounds_of(chosen, patients(0, 4, 90, mean=0))
    assert not any("curve" in name for _, _, total in seen for name in total.summed)
    assert "standardised_rate" not in result.tables["hospital_effects"].rows[0]
