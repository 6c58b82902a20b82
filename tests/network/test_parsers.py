"""Whatever the bytes: the right value or a clear refusal, and never a traceback or a hang."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from cohortium import CohortiumError
from cohortium.analyses.protocol import Request
from cohortium.analyses.result import Listing, Result
from cohortium.network import answers, codec, exchange, messages
from cohortium.network.keys import PrivateKey, PublicKey, load_key

KEY = PrivateKey(b"seed")
HEADER = messages.Header(messages.ANSWER, "n", 1, "ab" * 32, {}, 1, str(KEY.public))
MESSAGE = messages.sign(HEADER, b"body\nwith lines", KEY)
RESULT = Result(
    [{"term": "age", "estimate": 0.1 + 0.2}], "Odds ratio", True, 7, tables={"t": Listing("T", [{"n": "<5"}])}
)
REQUEST = Request("study", {"parts": [Request("step", {"b": np.eye(2), "n": np.int64(3)}), RESULT, ("x", b"\n")]})

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.floats().map(np.float64)
    | arrays.arrays(st.sampled_from(["?", "i2", "i8", "f4", "f8"]), arrays.array_shapes(min_dims=0, min_side=0)),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(), inner)
        | st.builds(Request, st.text(), st.dictionaries(st.text(), inner))
    ),
    max_leaves=8,
)
TYPE_NAMES = st.sampled_from(["array", "scalar", "bytes", "tuple", "dict", "request", "result", "stage", "<f8", "|O"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TYPE_NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TYPE_NAMES, inner, max_size=2),
    max_leaves=8,
)
with_one_network = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def mutants(content, count):
    """Seeded: bytes changed, cut out, doubled or put in."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        start = rng.integers(len(content))
        end = start + rng.choice([0, 1, 1, 3, 20, len(content)])
        piece = [b"", rng.bytes(1), content[start:end] * 2, b"[", b"-1", b"9" * 30, b'"', b"null"][rng.integers(8)]
        if (mutant := content[:start] + piece + content[end:]) != content:
            yield mutant


def exactly(value):
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, Request):
        return Request, value.stage, exactly(value.values)
    if isinstance(value, list | tuple | dict):
        return type(value), [exactly(each) for each in (value.items() if isinstance(value, dict) else value)]
    return repr(value)


@given(VALUES)
def test_the_codec_is_exact(value):
    assert exactly(codec.decode(codec.encode(value))) == exactly(value)


def test_the_codec_holds_results_and_transposed_arrays():
    value = [REQUEST, np.arange(6.0).reshape(2, 3).T]
    assert exactly(codec.decode(codec.encode(value))) == exactly(value)


@pytest.mark.parametrize("value", [{1}, np.array([None]), print])
def test_the_codec_takes_no_other_objects(value):
    with pytest.raises(TypeError):
        codec.encode(value)


def test_a_mutated_body_is_a_value_or_a_refusal():
    refused = 0
    for mutant in mutants(codec.encode(REQUEST), 5000):
        try:
            codec.decode(mutant)
        except ValueError:
            refused += 1
    assert refused > 3000


@settings(max_examples=300)
@given(JSON, st.sampled_from([0, 8]))
def test_any_json_is_a_value_or_a_refusal(tree, size):
    with suppress(ValueError):
        value = codec.decode(json.dumps(tree).encode() + b"\n" + bytes(size))
        assert exactly(codec.decode(codec.encode(value))) == exactly(value)


@pytest.mark.parametrize(
    "content",
    [
        b"[" * 100_000,
        b"[" * 60 + b"]" * 60,
        b'{"dict":[[1,' * 300 + b"1" + b"]]}" * 300,
        b'{"array":["<f8",[2000000000,2000000000]]}',
        b'{"array":["|O",[1]]}\n' + bytes(8),
        b'{"bytes":-1}',
        b"9" * 100_000,
    ],
    ids=range(7),
)
def test_bodies_past_the_limits_are_refused(content):
    with pytest.raises(ValueError):
        codec.decode(content)


def test_no_mutated_message_is_accepted():
    assert messages.parse(MESSAGE.content) == MESSAGE
    for mutant in mutants(MESSAGE.content, 3000):
        with pytest.raises(messages.Unreadable):
            messages.parse(mutant)


def test_no_mistyped_public_key_is_accepted():
    text = str(KEY.public)
    assert PublicKey.parse(f" {text.upper()}\n") == KEY.public
    for mutant in mutants(text.encode(), 1000):
        with suppress(ValueError):
            assert PublicKey.parse(mutant.decode("latin-1")) == KEY.public


def test_a_mutated_key_file_is_the_key_or_a_refusal(network):
    path = network.key("boston")
    for mutant in mutants(path.read_bytes(), 100):
        path.write_bytes(mutant)
        try:
            assert network.respond("boston").round == 1
        except CohortiumError as error:
            assert str(path) in str(error)


@with_one_network
@given(
    field=st.sampled_from(list(vars(HEADER))),
    value=JSON | st.text() | st.sampled_from(["denver", "request", "result", "stopped", "closed", "\ud800"]),
)
def test_a_signed_answer_with_any_header_never_completes_a_round(network, field, value):
    if not network.exchange.exists():
        network.respond_all(but=["miami"])
    real = messages.parse(network.answer("boston").read_bytes())
    forged = messages.sign(replace(real.header, **{field: value}), real.body, load_key(network.key("boston")))
    for name in ("x.answer", "x.request"):
        (network.exchange / name).write_bytes(forged.content)
    assert "miami" in network.status().waiting


def test_a_signed_answer_with_any_body_is_opened_or_refused(network):
    network.respond("boston")
    real, key = messages.parse(network.answer("boston").read_bytes()), load_key(network.key("coordinator"))
    context = answers._context(real.header)
    refused = 0
    for mutant in mutants(key.decrypt(real.body, context), 1000):
        try:
            answers.open_answer(replace(real, body=key.public.encrypt(mutant, context)), key)
        except CohortiumError as error:
            refused += "boston" in str(error)
    assert refused > 700


def test_a_signed_request_with_any_body_is_answered_or_refused(in_round_two):
    network, refused = in_round_two, 0
    real, key = messages.parse(network.request().read_bytes()), load_key(network.key("coordinator"))
    line, _, buffers = real.body.partition(b"\n")
    bodies = [mutant + b"\n" + buffers for mutant in mutants(line, 150)]
    for body in (*bodies, codec.encode([Request("study", {"round": 2}), [], {}]), codec.encode(None)):
        network.request().write_bytes(messages.sign(real.header, body, key).content)
        with pytest.raises(CohortiumError) as refusal:
            network.respond("boston", yes=False)
        refused += "no terminal" not in str(refusal.value)
    assert refused > len(bodies) / 2  # the others changed only a number, and are still sound requests


def test_an_oversized_file_is_not_read(network, monkeypatch):
    network.respond_all()
    monkeypatch.setattr(exchange, "MAX_FILE_BYTES", 100)
    with pytest.raises(CohortiumError, match=r'Site "boston": .*over the limit'):
        network.combine()
