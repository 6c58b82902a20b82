"""What the page and the terminal say about any study."""

from typing import Any

from cohortium.analyses.result import Result
from cohortium.report.labels import analysis_name, model_of
from cohortium.report.numbers import count, listed

_SITES_FOR_MASKS = 3


def counts_patients(result: Result) -> bool:
    """A patient may have several rows in a model with an `id` or with (start, stop] rows."""
    model = model_of(result)
    return not model.get("id") and model.get("formula", "").partition("~")[0].count(",") < 2


def event_count(result: Result) -> int | None:
    """Over all causes and strata; None if unknown, or if any part's count is hidden."""
    events = result.details.get("n_events")
    counts: list[Any] = [row.get("value") for row in events] if isinstance(events, list) else [events]
    return sum(counts) if counts and all(isinstance(each, int) for each in counts) else None


def facts(result: Result) -> list[tuple[int, str]]:
    """The study's size, as amounts of singular nouns."""
    amounts = [(result.n_rows, "patient" if counts_patients(result) else "row"), (event_count(result), "event")]
    if has_sites(result):
        amounts += [(result.n_sites, "site"), (result.rounds or None, "round")]
    return [(amount, noun) for amount, noun in amounts if amount is not None]


def overview(result: Result) -> str:
    return f"{analysis_name(result)}: {', '.join(count(*fact) for fact in facts(result))}"


def has_sites(result: Result) -> bool:
    return model_of(result).get("kind") != "twin"


def dropped(result: Result) -> str:
    if not result.n_dropped:
        return "No row was dropped for a missing value."
    columns = ", ".join(f"{column} {rows:,}" for column, rows in result.dropped.items())
    share = 100 * result.n_dropped / (result.n_dropped + result.n_rows)
    amount = f"{count(result.n_dropped, 'row')} ({f'{share:.1f}' if share >= 0.05 else '<0.1'}%)"
    return f"{amount} dropped for a missing value{f'. By column: {columns}' if columns else ''}."


def distance(result: Result) -> str:
    """How far the answer may be from that of the pooled data; empty where there is nothing to pool."""
    if not has_sites(result):
        return ""
    if model_of(result).get("estimator") == "pooled":
        return "This is the pooled fit: all rows were analysed in one place."
    if model_of(result).get("kind") == "did":
        known = result.distance_to_pooled
        return (
            ""
            if known is None
            else f"Estimated distance of the propensity models to their pooled fits: {standard_errors(known)}."
        )
    if result.distance_to_pooled is None:
        return "This estimator does not tell how far it is from the pooled fit."
    return f"Estimated distance to the pooled fit: {standard_errors(result.distance_to_pooled)}."


def standard_errors(amount: float) -> str:
    return (
        f"{'under 0.001' if amount < 0.001 else f'{amount:.2g}' if amount < 10 else f'{amount:,.0f}'} standard errors"
    )


def protection(result: Result) -> list[str]:
    """How what left the sites was protected."""
    privacy = result.study.get("privacy", {})
    if not result.sent:
        return ["No messages were exchanged: the rows were analysed in one place."] if not result.rounds else []
    if result.n_sites >= _SITES_FOR_MASKS:
        sentences = ["In a network, each site masks its sums, so that the coordinator can read only their total."]
    else:
        sentences = [f"Masks need {_SITES_FOR_MASKS} sites, so here the coordinator can read each site's sums."]
    if "min_cell" in privacy:
        sentences.append(f"The study's floor for small cells is {count(privacy['min_cell'], 'patient')}.")
    if privacy.get("site_results") or model_of(result).get("estimator", "auto") != "auto":
        sentences.append("A site's own numbers, where listed below, are not masked and need that site's consent.")
    if result.interval_rounds:
        last = [str(result.rounds + index + 1) for index in range(result.interval_rounds)]
        sentences.append(f"Round{'s' * (len(last) > 1)} {listed(last)} served only the confidence limits.")
    return sentences


def rounds_sent(result: Result) -> list[tuple[str, list[str]]]:
    """What left in each round. Rounds in a row that sent the same stand together."""
    spans: list[tuple[int, int, list[str]]] = []
    for number, items in enumerate(result.sent, 1):
        first = spans.pop()[0] if spans and set(spans[-1][2]) == set(items) else number
        spans.append((first, number, items))
    return [(f"Round {first}" if first == last else f"Rounds {first} to {last}", items) for first, last, items in spans]
