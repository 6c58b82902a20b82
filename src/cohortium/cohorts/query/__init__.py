"""The one SQL statement that builds a cohort's table."""

from cohortium.cohorts.query.statement import Query, build_query

__all__ = ["Query", "build_query"]
