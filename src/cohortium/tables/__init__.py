"""Reading a table, checking it against the study, and building the design matrix."""

from cohortium.tables.design import Design
from cohortium.tables.load import Data, load_site, load_sites

__all__ = ["Data", "Design", "load_site", "load_sites"]
