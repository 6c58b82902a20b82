import polars as pl
import pytest

import cohortium
from cohortium.simulate.twin import STUDY, trial_and_records
from cohortium.study import Study


@pytest.fixture(scope="session")
def trial():
    return pl.DataFrame(trial_and_records(3)[0])


@pytest.fixture(scope="session")
def records():
    return pl.DataFrame(trial_and_records(3)[1])


@pytest.fixture(scope="session")
def make_study():
    def make(levels=None, top=None, **model):
        levels = STUDY["levels"] if levels is None else levels
        return Study.from_dict(STUDY | (top or {}) | {"levels": levels, "model": STUDY["model"] | model})

    return make


@pytest.fixture(scope="session")
def fit(make_study):
    def run(trial, records, regressor=None, **changes):
        return cohortium.fit(make_study(**changes), trial, external=records, regressor=regressor)

    return run


@pytest.fixture(scope="session")
def result(fit, trial, records):
    return fit(trial, records)
