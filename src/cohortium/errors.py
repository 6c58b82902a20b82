"""Mistakes that a user can mend. The command line prints them without a traceback."""


class CohortiumError(Exception):
    """The message says what is wrong, where, and what to do about it."""


class StudyError(CohortiumError):
    """The study file, its formula or a cohort definition is wrong."""


class DataError(CohortiumError):
    """A table does not fit the study."""


class PrivacyError(CohortiumError):
    """Going on would break a privacy rule."""


class FitError(CohortiumError):
    """The data do not determine an answer."""


class NoEventsError(FitError):
    """Nobody had the event."""


class ExchangeError(CohortiumError):
    """A message, request, key or ledger is missing, damaged or not the expected one."""


def printable(text: str, keep: str = "") -> str:
    """Another party's text must not steer the terminal, or forge a line of a review."""
    return "".join(each if each.isprintable() or each in keep else repr(each)[1:-1] for each in text)
