"""What `respond`, `combine` and `status` report."""

from dataclasses import dataclass, field

from cohortium.analyses.result import Result, Row
from cohortium.errors import printable
from cohortium.network.inbox import Inbox
from cohortium.network.survey import Survey


@dataclass(frozen=True)
class State:
    """Where a study stands after a step. It prints as what happened and what to do next."""

    round: int
    text: str
    answered: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """Sites without a valid answer to this round. `respond` does not look at other sites, and leaves both empty."""
    result: Result | None = None
    own: list[Row] = field(default_factory=list)
    """What the result says about this site alone. It is worked out at the site and goes nowhere."""
    is_closed: bool = False
    """Whether the coordinator has moved on to a later revision."""

    def __str__(self) -> str:
        return self.text


def state_of(survey: Survey) -> State:
    study, sites = survey.roster.study, list(survey.roster.sites)
    title = f'Study "{printable(study.name)}", revision {study.revision}'
    if result := survey.result():
        since = " It has since been closed: the study goes on in a later revision." * survey.is_closed
        text = f"{title}: finished after round {survey.round}.{since}"
        return State(survey.round, text, sites, result=result, is_closed=survey.is_closed)
    if ending := survey.ending():
        return State(survey.round, f"{title}\n{ending}", is_closed=survey.is_closed)
    return open_round(survey, Inbox(survey))


def open_round(survey: Survey, answers: Inbox) -> State:
    study, sites = survey.roster.study, survey.roster.sites
    answered = [site for site in sites if site in answers.valid]
    waiting = [site for site in sites if site not in answers.valid]
    lines = [
        f'Study "{study.name}", revision {study.revision}, round {survey.round}: '
        f"{len(answered)} of {len(sites)} sites have answered in {survey.exchange.location}.",
        *([f"Answered: {', '.join(answered)}"] if answered and waiting else []),
        *([f"Waiting for: {', '.join(waiting)}"] if waiting else []),
        *(fault for site in waiting for fault in answers.faults.get(site, ())),
        *survey.faults,
        *survey.stray_requests(),
        *answers.notes,
    ]
    if not survey.exchange.files:
        lines.append("The exchange is empty, or does not exist. If you expected answers, check its address.")
    if not waiting:
        lines.append("Next: the coordinator runs `cohortium combine`.")
    else:
        lines.append("Next: each missing site runs `cohortium respond`, then the coordinator runs `cohortium combine`.")
    if waiting and answered:
        lines.append("To go on without a site, the coordinator runs `cohortium revise STUDY --drop SITE`.")
    return State(survey.round, "\n".join(map(printable, lines)), answered, waiting)
