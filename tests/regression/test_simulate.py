"""The generators have the papers' shapes, and `auto` needs two rounds on them."""

import numpy as np
import pandas as pd
import pytest
from regression.cases import Case
from regression.measures import assert_as_promised, column

import cohortium
from cohortium.demos import load_demo
from cohortium.simulate import cox, fine_gray, firth


def by_site(table, outcome):
    return pd.DataFrame(table).groupby("site")[outcome]


def test_the_demos_have_the_papers_sizes_and_events():
    dementia = by_site(load_demo("dementia").table, "dementia")
    assert (dementia.size().tolist(), dementia.sum().tolist()) == ([3292, 983, 12181], [128, 10, 711])
    crohn = pd.DataFrame(load_demo("crohn").table)
    assert by_site(crohn, "complication").size().tolist() == [1128, 343, 613, 860]
    assert crohn.complication.value_counts(normalize=True).round(3).tolist() == [0.793, 0.113, 0.094]
    egpa = by_site(load_demo("egpa").table, "egpa")
    assert (len(egpa), egpa.size().sum(), egpa.sum().sum()) == (8, 44_643, 129)


@pytest.mark.parametrize(("name", "most"), [("dementia", 2), ("crohn", 2), ("egpa", 3)])
def test_a_demo_s_rounds(name, most):
    demo = load_demo(name)
    study, table = cohortium.Study.from_toml(demo.study), pd.DataFrame(demo.table)
    result = cohortium.fit(study, table)
    assert_as_promised(result, cohortium.fit(study.with_model(estimator="pooled"), table))
    assert result.rounds <= most


def simulated(table, kind, formula, **model):
    return Case(lambda: pd.DataFrame(table), {"kind": kind, "formula": formula} | model)


def networks():
    rng = np.random.default_rng(1)
    formula = "Surv(time, event) ~ " + " + ".join(f"x{number}" for number in range(1, 9))
    yield "cox, 8 x 2000", simulated(cox.network(rng, [2000] * 8, 0.01), "cox", formula)
    yield "cox, 30 x 400", simulated(cox.network(rng, [400] * 30, 0.02), "cox", formula)
    for rate in (0.2, 0.02, 0.01):
        yield f"ODACoRH, {rate}", simulated(fine_gray.odacorh(rng, rate), "fine-gray", fine_gray.ODACORH_FORMULA)
    for name in firth.SCENARIOS:
        yield name, simulated(firth.scenario(rng, name), "logistic", firth.SCENARIO_FORMULA, firth=True)


NETWORKS = dict(networks())


@pytest.mark.parametrize("case", NETWORKS.values(), ids=list(NETWORKS))
def test_the_papers_settings_take_two_rounds(case):
    result = case.fit()
    assert_as_promised(result, case.fit("pooled"))
    assert result.rounds == 2


@pytest.mark.parametrize("seed", range(4))
def test_sites_with_too_few_events_to_give_a_start_may_cost_a_third_round(seed):
    case = simulated(fine_gray.odacorh(np.random.default_rng(seed), 0.005), "fine-gray", fine_gray.ODACORH_FORMULA)
    result = case.fit()
    assert_as_promised(result, case.fit("pooled"))
    assert result.rounds <= 3


@pytest.mark.parametrize("common_censoring", [False, True])
@pytest.mark.parametrize("rate", [0.2, 0.01])
def test_odacorh_has_its_event_rates(rate, common_censoring):
    rng = np.random.default_rng(2)
    events = np.concatenate([fine_gray.odacorh(rng, rate, common_censoring)["event"] for _ in range(20)])
    assert np.bincount(events)[1:] / len(events) == pytest.approx([rate / 2] * 2, rel=0.1)


def test_odacorh_has_its_true_effects():
    rng = np.random.default_rng(3)
    table = pd.concat([pd.DataFrame(fine_gray.odacorh(rng, 0.2)) for _ in range(10)])
    result = simulated(table, "fine-gray", fine_gray.ODACORH_FORMULA, cause=1).fit("pooled")
    assert np.all(np.abs(column(result, "estimate") - 1) < 3 * column(result, "std_error"))
