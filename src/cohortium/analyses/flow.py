"""The patients left after each criterion of the cohort definition, summed over the network in round 1."""

from cohortium.analyses.protocol import Setting, Sums, Total
from cohortium.analyses.result import Listing
from cohortium.tables import Design


def flow_sums(design: Design, setting: Setting) -> Sums:
    return Sums()


def flow_table(total: Total, setting: Setting) -> Listing | None:
    return None
