import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from network.federation import LOGISTIC
from scipy import stats

import cohortium
from cohortium.analyses.protocol import Sums
from cohortium.network.answers import add_up, open_answer, seal
from cohortium.network.keys import PrivateKey
from cohortium.network.messages import ANSWER, parse
from cohortium.network.ring import COUNTS, ring_for_sums
from cohortium.network.roster import Roster

COORDINATOR = PrivateKey(b"coordinator")
NARROWEST = ring_for_sums(10**6, 0)
NUMBERS = st.builds(lambda size, sign: size * sign, st.floats(1e-27, 1e40), st.sampled_from([-1, 0, 1]))


def sealed(arrays, revision=1, round=1, request="r"):
    """Site i sends `arrays[i]`."""
    keys = {f"s{index}": PrivateKey(b"%d" % index) for index in range(len(arrays))}
    content = {"name": "n", "model": LOGISTIC, "revision": revision, "coordinator": str(COORDINATOR.public)}
    roster = Roster(cohortium.Study.from_dict(content | {"sites": {s: str(key.public) for s, key in keys.items()}}))
    return {
        site: seal(Sums().add("", **own), 0, roster.header(ANSWER, round, key, request=request, site=site), key, roster)
        for (site, key), own in zip(keys.items(), arrays, strict=True)
    }


@given(st.lists(NUMBERS, min_size=1, max_size=200))
def test_the_narrowest_ring_gives_the_exact_sum_rounded_once(numbers):
    rows = NARROWEST.unpack(NARROWEST.pack(NARROWEST.encode(np.array(numbers))))
    assert list(NARROWEST.decode(rows)) == numbers
    assert NARROWEST.decode(rows.sum(axis=0, keepdims=True))[0] == math.fsum(numbers)


@given(st.lists(st.integers(-(2**55), 2**55), min_size=1, max_size=200))
def test_counts_stay_exact(counts):
    assert COUNTS.decode(COUNTS.encode(np.array(counts)).sum(axis=0, keepdims=True))[0] == sum(counts)


@pytest.mark.parametrize("sites", [2, 3, 18])
def test_masks_cancel_exactly_over_cubes_of_all_units(sites):
    rng = np.random.default_rng(sites)
    values = (
        rng.uniform(1, 9, (sites, 64, 3)) * 10.0 ** np.arange(-27, 37)[:, None] * rng.choice([-1, 1], (sites, 64, 3))
    )
    counts = rng.integers(0, 10**12, sites)
    total = add_up(
        sealed([{"x": x, "n": n, "none": []} for x, n in zip(values, counts, strict=True)]), COORDINATOR
    ).total
    assert np.array_equal(total["x"], np.apply_along_axis(math.fsum, 0, values))
    assert total["n"] == counts.sum() and total["n"].dtype == np.int64
    assert total["none"].shape == (0,)


def random_looking(content):
    values = np.frombuffer(content, np.uint8)
    neighbours = np.bincount((values[:-1:2] & 15) * 16 + (values[1::2] & 15), minlength=256)
    return min(stats.chisquare(np.bincount(values, minlength=256)).pvalue, stats.chisquare(neighbours).pvalue) > 1e-4


@pytest.mark.parametrize("value", [0.0, 1.0, -1e30])
def test_a_decrypted_answer_is_random_in_every_byte(value):
    answers = sealed([{"x": np.full(2560, value), "n": np.ones(2558, int)}] * 3)
    for answer in answers.values():
        opened = open_answer(answer, COORDINATOR)
        for content, width in ((opened.sums, opened.layout.ring.width), (opened.counts, COUNTS.width)):
            assert random_looking(content)
            assert random_looking(content[width - 1 :: width])
            assert random_looking(content[::width])


def test_all_sites_but_one_still_add_to_random_numbers():
    first, second, _ = (open_answer(each, COORDINATOR) for each in sealed([{"x": np.zeros(2000)}] * 3).values())
    ring = first.layout.ring
    assert random_looking(ring.pack(ring.unpack(first.sums) + ring.unpack(second.sums)))


def test_two_sites_have_no_masks():
    opened = open_answer(sealed([{"x": [1.5]}, {"x": [2.0]}])["s0"], COORDINATOR)
    assert opened.layout.ring.decode(opened.layout.ring.unpack(opened.sums)) == [1.5]


@pytest.mark.parametrize("change", [{"revision": 2}, {"round": 2}, {"request": "another"}])
def test_no_stream_serves_twice(change):
    one, other = (open_answer(sealed([{"x": np.zeros(2000)}] * 3, **each)["s0"], COORDINATOR) for each in ({}, change))
    ring = one.layout.ring
    assert random_looking(ring.pack(ring.unpack(one.sums) - ring.unpack(other.sums)))


def test_masks_that_do_not_cancel_give_no_total():
    answers = sealed([{"x": [1.0]}] * 3) | {"s2": sealed([{"x": [1.0]}] * 3, round=2)["s2"]}
    with pytest.raises(cohortium.CohortiumError, match="do not cancel"):
        add_up(answers, COORDINATOR)


def test_an_answer_of_another_shape_names_its_site():
    with pytest.raises(cohortium.CohortiumError, match=r'site "s0" .* same version'):
        add_up(sealed([{"x": [1.0, 2.0]}, {"x": [1.0]}, {"x": [1.0]}]), COORDINATOR)


def test_only_the_coordinator_can_decrypt():
    answer = parse(sealed([{"x": [1.0]}] * 2)["s0"].content)
    with pytest.raises(cohortium.CohortiumError):
        open_answer(answer, PrivateKey(b"1"))


@pytest.mark.parametrize("value", [math.inf, math.nan, 1e80])
def test_a_sum_that_would_wrap_around_is_refused(value):
    with pytest.raises(cohortium.CohortiumError, match="too large to send"):
        sealed([{"x": [value]}] * 3)
