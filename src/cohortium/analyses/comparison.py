"""The answers of several estimators to one study, side by side."""

from collections.abc import Mapping

from cohortium.analyses.result import Listing, Result


def comparison(results: Mapping[str, Result]) -> Listing:
    rows = [{"estimator": estimator} | row for estimator, result in results.items() for row in result.estimates]
    return Listing("The same study by other estimators", rows)
