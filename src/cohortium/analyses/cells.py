"""The small-cell rule: whatever can be read rests on nobody, or on enough patients."""

from typing import Any

from cohortium.errors import PrivacyError

PATIENTS_PER_PARAMETER = 3


def is_small(count: Any, min_cell: int) -> Any:
    """Whether a count, or each of an array of counts, is neither 0 nor at least `min_cell`."""
    return (count > 0) & (count < min_cell)


def shown(count: int, min_cell: int) -> int | str:
    """A count as a printed table holds it."""
    return f"<{min_cell}" if is_small(count, min_cell) else int(count)


def fewest_patients(n_parameters: int, min_cell: int) -> int:
    """How many patients a readable sum must rest on. A `min_cell` of 0 means that nothing leaves."""
    return max(min_cell, PATIENTS_PER_PARAMETER * n_parameters) if min_cell else 0


def check_size(n_patients: int, n_parameters: int, min_cell: int, where: str) -> None:
    """`where` starts the message: "The network", or 'Site "boston"'."""
    if n_patients < (fewest := fewest_patients(n_parameters, min_cell)):
        raise PrivacyError(
            f"{where} has {shown(n_patients, min_cell)} usable patients, but sums for {n_parameters} parameters "
            f"must rest on at least {fewest}. Use fewer terms, or add patients."
        )


def check_groups(counts: dict[str, int], min_cell: int, where: str) -> None:
    """`counts` are patients by description, such as "with an event" or 'with sex[M]'."""
    if small := [group for group, count in counts.items() if is_small(count, min_cell)]:
        raise PrivacyError(
            f"{where} has fewer than {min_cell} patients {'; '.join(small[:10])}. Sums over so few would reveal "
            "them. Merge rare levels, drop the term, or add sites."
        )


def check_cases(cases: int, n_patients: int, min_cell: int, where: str) -> None:
    check_groups({"with an event": cases, "without an event": n_patients - cases}, min_cell, where)
