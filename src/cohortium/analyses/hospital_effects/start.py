"""Where the mixed model's search begins, from sums that are safe before anyone knows the network's counts."""

import math

from cohortium.analyses.hospital_effects.hospital import Hospital, Terms
from cohortium.analyses.hospital_effects.point import Point
from cohortium.analyses.hospital_effects.screen import Headcount
from cohortium.analyses.hospital_effects.slopes import Slopes, crude_logit
from cohortium.analyses.protocol import Sums
from cohortium.arrays import Vector

# Weighs the crude logits as if hospitals differed by this much, so that the largest do not decide alone.
_TYPICAL_SD = 0.5
_LEAST_SD = 0.2
# With an event or two at each hospital, the moments miss a variance of about this share of the sampling variance.
_SPARSE_SHARE = 0.4


def crude_sums(hospital: Hospital) -> Sums:
    logit, events = crude_logit(hospital), hospital.events
    variance = 1 / (events + 0.5) + 1 / (hospital.n_patients - events + 0.5)
    weight = bool(hospital.n_patients) / (variance + _TYPICAL_SD**2)
    # At full precision, a search could find the few hospitals' counts that add up to these.
    moments = [round(weight * value, 1) for value in (1, logit, logit**2 - variance)]
    return Sums().add(
        "This hospital's overall log odds of an event and its square, weighted and rounded", crude=moments
    )


def starting_point(crude: Vector, slopes: Slopes, headcount: Headcount, terms: Terms) -> Point:
    weight = crude[0]
    sampling_variance = headcount.n_hospitals / weight - _TYPICAL_SD**2
    variance = max(crude[2] / weight - (crude[1] / weight) ** 2, _LEAST_SD**2, _SPARSE_SHARE * sampling_variance)
    coefficients, centre = slopes.values.copy(), slopes.centre.copy()
    if terms.has_share:
        centre[-1] = headcount.n_group / headcount.n_patients
        # Centred on the group, its rate curve hardly moves from one round to the next.
        for position, value in terms.group_coding().items():
            centre[position] = value
    rate = headcount.events / headcount.n_patients
    typical = math.log(rate / (1 - rate)) - (0.5 - rate) * variance
    coefficients[0] = typical + slopes.level + slopes.values @ (centre - slopes.centre)
    return Point(coefficients, math.sqrt(variance), centre, headcount.is_hospitals)
