"""`check`: everything that a site's table can be tested for before anything is sent."""

from os import PathLike

from cohortium.analyses.whole import WholeStudy
from cohortium.errors import StudyError
from cohortium.study import Study
from cohortium.tables import Data, load_sites
from cohortium.tables.summary import summary


def check(study: Study | str | PathLike[str], data: Data, *, external: Data = None) -> str:
    """Raise one error with all that is wrong with the table, or return a summary of its columns.

    Takes the same `study`, `data` and `external` as `fit`.
    """
    study = Study.of(study)
    if external is not None:
        if study.model.kind != "twin":
            raise StudyError(f'External records belong to kind "twin", not "{study.model.kind}".')
        from cohortium.analyses.twin.patients import load_patients

        load_patients(study, data, external)
    designs = load_sites(study, data)
    if study.model.kind != "twin":
        # Some rules span rows, such as that a patient's intervals do not overlap.
        analysis = WholeStudy(study, [design.site for design in designs])
        for design in designs:
            analysis.prepare(design)
    return summary(study, designs)
