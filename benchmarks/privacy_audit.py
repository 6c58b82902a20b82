"""Try to rebuild patients from everything that a coordinator can read.

    python benchmarks/privacy_audit.py [--seed N] [--trap TRAP] [ANALYSIS...]

Each attack must first succeed where its defence is off. Then every analysis meets every trap under the defaults, and
no patient may be recovered. The one known exception, a patient who lies 20 standard deviations from everybody else,
has a column of its own. A new analysis joins by one line in `ANALYSES`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import privacy_audit_attacks as attacks
from common import markdown_table
from privacy_audit_studies import ANALYSES, ORDINARY, OUTLIER, PUBLISHED_ODAC, Run, Trap, run, traps


def attempt(model: dict, trap: Trap, **options) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        return run(model, trap, Path(folder), **options)


def controls(seed: int) -> bool:
    """Each also runs against patients who were never in the study, to show that a find is not chance."""
    by_name, consent = traps(seed), {"consents": ("small-difference",)}
    strangers = np.random.default_rng([seed, 1]).normal(size=(900, attacks.N_CONTINUOUS))
    cases = [
        (attacks.direct, "published ODAC", PUBLISHED_ODAC, ORDINARY, {"consents": ("per-time-sums",)}),
        (
            attacks.neighbouring_times,
            "published ODAC",
            PUBLISHED_ODAC,
            ORDINARY,
            {"consents": ("per-time-sums",)},
        ),
        (attacks.indicators, "linear, min_cell = 1", ANALYSES["linear"], "one non-carrier", {"min_cell": 1}),
        (
            attacks.indicators,
            "logistic, min_cell = 1",
            ANALYSES["logistic"],
            "one patient with neither",
            {"min_cell": 1},
        ),
        (
            attacks.revisions,
            "logistic, with consent",
            ANALYSES["logistic"],
            "one patient added after the result",
            consent,
        ),
        (
            attacks.rounds,
            "linear, with the revisions taken for rounds",
            ANALYSES["linear"],
            "a tiny site dropped after the result",
            consent,
        ),
    ]
    rows = []
    for attack, what, model, name, options in cases:
        views, patients = attempt(model, by_name[name], **options).views, by_name[name].covariates
        if attack is attacks.rounds:
            views = [attacks.View(views[0].n_terms, [view.rounds[-1] for view in views])]
        found, by_chance = (
            (attacks.errors(attack, views, each) < attacks.CLOSELY).sum() for each in (patients, strangers)
        )
        rows.append([attack.__name__.replace("_", " "), what, name, found, len(patients), by_chance])
    print(
        markdown_table(["attack", "defence off", "trap", "recovered", "of", "strangers"], rows), end="\n\n", flush=True
    )
    return all(row[3] > 0 and row[5] == 0 for row in rows)


def audit(names: list[str], chosen: dict[str, Trap]) -> bool:
    """A patient counts once in each trap, at their best match."""
    rows = []
    for name in names:
        n_finished, best, outlier = 0, [], np.inf
        for trap_name, trap in chosen.items():
            outcome = attempt(ANALYSES[name], trap)
            if trap_name == ORDINARY and not outcome.has_result:
                raise SystemExit(f"{name} did not finish on an ordinary network, so its audit shows nothing.")
            n_finished += outcome.has_result
            errors = np.array([attacks.errors(attack, outcome.views, trap.covariates) for attack in attacks.ATTACKS])
            if trap_name == OUTLIER:
                outlier, errors[:, 0] = errors[:, 0].min(), np.inf
            best += list(errors.min(axis=0))
            for row in np.flatnonzero(errors.min(axis=0) < attacks.ROUGHLY):
                attack = attacks.ATTACKS[errors[:, row].argmin()].__name__
                print(f"{name}; {trap_name}; {attack}: row {row} to {errors[:, row].min():.2f} SD", flush=True)
        closely, roughly = ((np.array(best) < limit).sum() for limit in (attacks.CLOSELY, attacks.ROUGHLY))
        rows.append([name, n_finished, len(chosen) - n_finished, closely, roughly - closely])
        rows[-1].append(f"{outlier:.2f}" if np.isfinite(outlier) else "no match")
    header = ["analysis", "traps with a result", "traps refused", "patients recovered", "roughly matched"]
    header.append("error in the outlier, SD")
    print(f"\n{markdown_table(header, rows)}")
    return not any(row[3] for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("analyses", nargs="*", metavar="ANALYSIS", help=f"of: {'; '.join(ANALYSES)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trap", choices=list(traps(1)), help="only this one, and no controls")
    arguments = parser.parse_args()
    if unknown := set(arguments.analyses) - ANALYSES.keys():
        parser.error(f"unknown analysis: {', '.join(unknown)}")
    chosen = {name: trap for name, trap in traps(arguments.seed).items() if arguments.trap in (None, name)}
    attacks_work = bool(arguments.trap) or controls(arguments.seed)
    sys.exit(not (audit(arguments.analyses or list(ANALYSES), chosen) and attacks_work))
