"""What the coordinator can read of one unusual patient. benchmarks/privacy_audit.py attacks the same traps."""

import numpy as np
import pandas as pd
import pytest
from regression.cases import Case
from regression.measures import assert_as_promised

from cohortium.errors import PrivacyError
from cohortium.likelihoods.moments import unpacked
from cohortium.network.rehearsal import rehearse
from cohortium.tables import load_sites


def patients():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"site": np.repeat([1, 2, 3], 300), "a": rng.binomial(1, 0.3, 900)})
    table[["x", "z"]] = rng.normal(size=(900, 2))
    return table.assign(time=rng.uniform(1, 1000, 900), event=rng.binomial(1, 0.3, 900))


cox = Case(patients, {"kind": "cox", "formula": "Surv(time, event) ~ a + x + z"}, {})


def totals(case):
    """Each round's, up to any refusal."""
    found, study = [], case.study()
    try:
        rehearse(study, load_sites(study, case.table()), lambda request, answers, total: found.append(total))
    except PrivacyError as error:
        return [each.part("analysis/fits") for each in found], str(error)
    return [each.part("analysis/fits") for each in found], None


@pytest.mark.parametrize("case", [cox, cox.where(kind="logistic", formula="event ~ a + x + z", baseline="per-site")])
def test_an_outlier_s_third_derivatives_stay_at_home(case):
    far = case.assigned(z=lambda table: table.z.mask(table.index == 0, 25))
    usual, withheld = (unpacked(totals(each)[0][1]["slope"], 3, 3) for each in (case, far))
    assert usual.all() and withheld[:2, :2, :2].all() and not withheld[2].any()
    assert_as_promised(far.fit(), far.fit("pooled"))


@pytest.mark.parametrize("baseline", ["per-site", "shared"])
def test_carriers_who_leave_at_once_hide_nobody(baseline):
    def all_but_one_leave(table):
        table.loc[table.index[table.a == 1][1:], ["time", "event"]] = 0
        table.loc[table.index[table.a == 1][0], "time"] = 900
        return table

    (start,), refusal = totals(cox.where(baseline=baseline).edited(all_but_one_leave))
    information = unpacked(start["information"], 3)
    assert np.diag(information)[1:].min() > 100 and np.abs(information[0]).max() < 1e-9
    assert 'fewer than 5 patients where "a" is not 0' in refusal
