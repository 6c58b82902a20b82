"""Showing a site its review, and asking whether to send."""

import sys
from collections.abc import Collection

from cohortium.errors import ExchangeError, PrivacyError, printable
from cohortium.network.review import Review, describe_watch
from cohortium.study.models.base import SITE_RESULTS


class Approval:
    """`--yes` covers what a review says about totals and about the site, but never a risk to single patients."""

    def __init__(self, yes: bool, consents: Collection[str], watch: bool) -> None:
        self.yes = yes
        self.consents = {*consents, *SITE_RESULTS}
        self.watch = watch

    def __call__(self, review: Review) -> None:
        say("\n\n".join([review.text, *([describe_watch()] if self.watch else [])]) + "\n")
        nothing = f'Site "{review.site}" sent nothing'
        missing = [name for name in review.consents if name not in self.consents]
        options = "".join(f" --consent {name}" for name in missing)
        if self.yes and missing:
            risks = " ".join(review.consents[name] for name in missing)
            raise PrivacyError(f"{nothing}. {risks} If the site accepts that, add{options}.")
        if self.yes:
            return
        if not (sys.stdin and sys.stdin.isatty()):
            raise ExchangeError(f"{nothing}, as there is no terminal to ask at. To approve this, add --yes{options}.")
        for question, answers in [
            *((f'To accept the risk "{name}", type its name: ', (name,)) for name in missing),
            ("Send this? Type yes or no: ", ("yes", "y")),
        ]:
            try:
                is_given = input(question).strip().lower() in answers
            except EOFError:
                is_given = False
            if not is_given:
                raise ExchangeError(f"{nothing}.")
        self.yes = self.watch
        self.consents.update(missing)


def say(text: str) -> None:
    print(printable(text, keep="\n"), flush=True)
