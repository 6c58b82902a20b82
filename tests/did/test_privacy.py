"""What the coordinator can read never rests on a few patients, even after one sum is taken from another."""

import numpy as np
import polars as pl
import pytest
from did.cases import network, observed, row, rows, study

import cohortium
from cohortium.analyses.did.overlap import without_revealing_composites
from cohortium.analyses.protocol import Request, Total
from cohortium.analyses.whole import WholeStudy
from cohortium.errors import FitError, PrivacyError
from cohortium.tables import load_sites

TABLE = network()
IN_GROUP = pl.col("group") == "g1"
Y, Z = 0, 1


def first(count, among=IN_GROUP):
    """1 for the first few patients of a kind who are sure to find a match."""
    typical = among & pl.col("age").is_between(45, 55)
    return (typical & (typical.cum_sum() <= count)).cast(int)


def read(rounds, name, group=1, at=-1):
    """The network's total of one comparison's array, in the last round that has it."""
    key = f"analysis/0/{group}/{name}"
    return [total[key] for *_, total in rounds if key in total][at]


def test_a_rare_outcome_is_dropped_and_its_sums_never_sent():
    result, rounds = observed(study(), TABLE.with_columns(z_pre=first(1), z_post=first(3)))
    assert "fewer than 5" in row(result, term="z")["note"] and row(result, term="y")["estimate"]
    assert row(result, "uncalibrated", term="z")["group_after"] is None
    assert not read(rounds, "1/wy")[:, Z].any() and not read(rounds, "1/between")[:, Z].any()


def test_an_outcome_that_few_in_an_arm_have_is_not_crossed_with_the_controls():
    table = TABLE.with_columns(z_post=pl.when(IN_GROUP).then(first(2)).otherwise("z_post"))
    result, rounds = observed(study(), table)
    assert not read(rounds, "1/between")[:, Z].any()
    assert read(rounds, "0/between")[:, Z].all() and read(rounds, "1/between")[:, Y].all()
    assert row(result, term="z")["estimate"] and row(result, "uncalibrated", term="z")["group_after"] == "<5"


def test_a_composite_less_its_part_does_not_leave_a_few_patients():
    table = TABLE.with_columns(z_pre=0, z_post=first(2, IN_GROUP & (pl.col("y_post") + pl.col("y_pre") == 0)))
    result, rounds = observed(study(composites={"any": ["y", "z"]}, new_onset=True), table)
    assert not read(rounds, "1/between")[:, 0].any() and read(rounds, "1/between")[:, 1].all()
    assert "reveal" in row(result, "new_onset", term="any")["note"] and row(result, "new_onset", term="y")["estimate"]
    assert row(result, term="any")["estimate"]


@pytest.mark.parametrize(
    ("counts", "allowed"),
    [
        ([140, 70, 70, 40, 40, 40, 40], [1, 1, 1]),  # the halves share nobody
        ([138, 70, 70, 40, 40, 40, 40], [0, 1, 1]),  # two patients are in both halves
        ([120, 78, 70, 40, 40, 40, 40], [1, 0, 1]),  # two have both a and b
        ([100, 43, 70, 40, 20, 40, 40], [1, 0, 1]),  # three have b without a
    ],
)
def test_nested_composites(counts, allowed):
    composites = {"all": list("abcd"), "first": ["a", "b"], "second": ["c", "d"]}
    model = study(outcomes=list("abcd"), composites=composites).model
    assert without_revealing_composites(model, np.array([counts]), np.ones(7, bool), 5)[:3].tolist() == allowed


@pytest.mark.parametrize("whole", [{"new_onset": True}, {"exact": ["y_pre"]}])
def test_whole_groups_less_the_matched_leave_enough_patients(whole):
    table = network(shares=(0.95, 0.05)).with_columns(age=pl.when(first(1) == 1).then(200).otherwise("age"))
    plain = row(cohortium.fit(study(caliper=1.0), table), "matching", arm="g1")
    assert plain["without_match"] == "<5" and " to " in plain["matched"]
    _, rounds = observed(study(caliper=1.0, **whole), table)
    assert 5 <= plain["patients"] - read(rounds, "sets").sum() <= 5 + 4


def test_balance_is_withheld_if_it_would_show_the_unmatched():
    half = TABLE.filter(IN_GROUP)
    table = pl.concat([half, half.with_columns(group=pl.lit("g0")), half.head(1).with_columns(age=1.0)])
    result, rounds = observed(study(caliper=0.001), table)
    assert not read(rounds, "imbalance").any() and any("not known" in text for text in result.warnings)


def test_two_comparisons_do_not_match_nearly_the_same_reference():
    _, rounds = observed(study(3, caliper=5.0), network(shares=(0.1, 0.45, 0.45)))
    assert abs(read(rounds, "0/weights", 1)[0] - read(rounds, "0/weights", 2)[0]) >= 5


def test_the_outcomes_of_a_few_matched_patients_are_never_counted():
    table = TABLE.with_columns(ward=(IN_GROUP & (first(2) == 0)).cast(int))
    rounds = []
    the_study = study(exact=["ward"])
    with pytest.raises(FitError, match="fewer than 5 patients"):
        cohortium.network.rehearsal.rehearse(the_study, load_sites(the_study, table), lambda *seen: rounds.append(seen))
    assert read(rounds, "waiting") == 2 and not read(rounds, "carriers").any()


def test_sites_with_few_matches_join_once_they_are_enough_together():
    table = network(n=3_000, n_sites=60, shares=(0.97, 0.03))
    result, rounds = observed(study(ratio=3), table)
    assert result.rounds == 5 and read(rounds, "waiting", at=0) > 50 and read(rounds, "waiting") == 0
    assert row(result, "matching", arm="g1")["left_out_for_privacy"] == 0


def test_without_masks_each_site_holds_back_its_own_rare_outcomes():
    at_first = pl.col("site") == "s0"
    rare = {
        f"z_{when}": pl.when(at_first).then(first(2, IN_GROUP & at_first)).otherwise(f"z_{when}")
        for when in ("pre", "post")
    }
    result, rounds = observed(study(new_onset=True), network(n_sites=2).with_columns(**rare))
    assert row(result, term="z")["estimate"] is None and row(result, term="y")["estimate"]
    assert not rounds[2][1]["s0"].summed["analysis/0/1/carriers"][..., Z].any()


def test_table_one_hides_a_small_cell_and_its_complement():
    table = TABLE.with_columns(sex=pl.when(IN_GROUP).then(first(2).replace_strict({0: "F", 1: "M"})).otherwise("sex"))
    result, size = cohortium.fit(study(), table), len(TABLE.filter(IN_GROUP))
    printed = [(each["patients"], each["percent"]) for each in rows(result, "table_one", group="g1", variable="sex")]
    assert printed == [(f"{size - 4:,} to {size - 1:,}", None), ("<5", None)]
    assert row(result, "balance", covariate="sex[M]")["smd_before"] is None


def with_floors(the_study, table, floor_in_round):
    """The rounds, with a floor of its own at the first site."""
    designs = load_sites(the_study, table)
    sites = [design.site for design in designs]
    coordinator = WholeStudy(the_study, sites)
    state = coordinator.first_request()
    while isinstance(state, Request):
        answers = {}
        for design in designs:
            own = WholeStudy(the_study, sites, floor_in_round(state["round"]) * (design.site == "s0"))
            answers[design.site] = own.contribute(own.prepare(design), state)
        assert (
            len({str([(k, v.shape, v.dtype) for k, v in a.summed.items()] + [a.meanings]) for a in answers.values()})
            == 1
        )
        state = coordinator.update(state, Total.of(answers))
    return state


def test_one_sites_higher_floor_drops_an_outcome_and_not_the_study():
    table = TABLE.with_columns(z_pre=first(4), z_post=first(8))
    result = with_floors(study(new_onset=True), table, lambda _: 11)
    assert "fewer than 11" in row(result, term="z")["note"] and row(result, term="y")["estimate"]


def test_a_floor_raised_halfway_stops_the_site():
    with pytest.raises(PrivacyError, match="floor is now 11"):
        with_floors(study(), TABLE, lambda number: 11 * (number > 2))
