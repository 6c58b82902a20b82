"""Where each common data model keeps its patients and their records."""

from cohortium.cohorts.models.base import DataModel
from cohortium.cohorts.models.omop import Omop
from cohortium.cohorts.models.pcornet import Pcornet

MODELS: dict[str, type[DataModel]] = {"omop": Omop, "pcornet": Pcornet}

__all__ = ["MODELS", "DataModel"]
