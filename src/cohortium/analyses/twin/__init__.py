"""A randomised trial made more precise by digital twins: outcomes predicted from external records."""

from cohortium.analyses.twin.analysis import analyse

__all__ = ["analyse"]
