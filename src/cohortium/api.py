"""`fit`: a whole study in one process."""

from os import PathLike
from typing import Any

from cohortium.errors import StudyError
from cohortium.network.rehearsal import rehearse
from cohortium.report.view import Result
from cohortium.study import Study
from cohortium.tables import Data, load_sites


def fit(study: Study | str | PathLike[str], data: Data, *, external: Data = None, regressor: Any = None) -> Result:
    """Run a study with every site in this process, under the rules of the real network.

    `data` is a path or a pandas or polars frame with a `site` column, a list of paths with one file for each site,
    or a dict of paths or frames by site. A `twin` study also takes its `external` records and, optionally, a
    scikit-learn `regressor`.
    """
    study = Study.of(study)
    if study.model.kind == "twin":
        from cohortium.analyses.twin import analyse

        return Result(**vars(analyse(study, data, external, regressor)))
    if external is not None or regressor is not None:
        raise StudyError(f'External records and a regressor belong to kind "twin", not "{study.model.kind}".')
    return Result(**vars(rehearse(study, load_sites(study, data))))
