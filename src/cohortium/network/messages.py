"""A file of the exchange: a line with its format, a line of JSON that says what it is, a body, and a signature."""

import hashlib
import json
import re
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

from cohortium.network.keys import SIGNATURE_BYTES, PrivateKey, PublicKey

FORMAT = 1
MAX_HEADER_BYTES = 10_000

ANSWER = "answer"
REQUEST = "request"
RESULT = "result"
STOPPED = "stopped"  # The totals broke a privacy rule or gave no fit.
CLOSED = "closed"  # Covers its revision and all before it.

SHORT_HASH = 8
_FORMAT_LINE = re.compile(rb"cohortium message (\d{1,6})\n")
_ANSWER_NAME = re.compile(rf"round-([0-9]{{1,3}})\.(.+)\.([0-9a-f]{{{SHORT_HASH}}})\.answer")


class Unreadable(Exception):
    """The text completes a sentence that begins with the file's name."""


@dataclass(frozen=True)
class Header:
    kind: str
    name: str
    revision: int
    study: str
    """The study's hash."""
    sections: dict
    """A short hash of each section of the study, to tell where two copies differ."""
    round: int
    signer: str
    request: str = ""
    """The hash of the request that this answers or follows. In round 1 the study is the request."""
    site: str = ""
    data: str = ""
    """A tag that stays the same for as long as the site's table does."""

    @property
    def file_name(self) -> str:
        if self.kind == ANSWER:
            return answer_name(self.study, self.round, self.site)
        if self.kind == REQUEST:
            return f"round-{self.round}.{self.study[:SHORT_HASH]}.request"
        return f"{self.kind}.{self.study[:SHORT_HASH]}.notice"


@dataclass(frozen=True)
class Message:
    header: Header
    body: bytes
    content: bytes
    """The whole file."""

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def sign(header: Header, body: bytes, key: PrivateKey) -> Message:
    signed = b"cohortium message %d\n%b\n%b" % (FORMAT, json.dumps(vars(header)).encode(), body)
    return Message(header, body, signed + key.sign(signed))


def parse(content: bytes) -> Message:
    """A message that is as its signer wrote it. Whether the signer belongs to the study is the caller's question."""
    damaged = Unreadable("is cut short, edited or damaged")
    first = _FORMAT_LINE.match(content)
    if not first:
        raise damaged
    if int(first[1]) != FORMAT:
        raise Unreadable(
            f"is in message format {int(first[1])}, but this Cohortium reads format {FORMAT} "
            "(everybody needs the same version)"
        )
    signed, signature = content[:-SIGNATURE_BYTES], content[-SIGNATURE_BYTES:]
    end = signed.find(b"\n", first.end(), MAX_HEADER_BYTES)
    try:
        header = Header(**json.loads(signed[first.end() : max(end, 0)]))
        is_typed = all(type(getattr(header, each.name)) is each.type for each in fields(Header))
        if not is_typed or not PublicKey.parse(header.signer).has_signed(signed, signature):
            raise damaged
    except (ValueError, TypeError, RecursionError):
        raise damaged from None
    return Message(header, signed[end + 1 :], content)


class Label(NamedTuple):
    """What an answer's file name claims. It saves reading files; only the signed header is believed."""

    round: int
    site: str
    study: str


def answer_name(study: str, round: int, site: str) -> str:
    return f"round-{round}.{site}.{study[:SHORT_HASH]}.answer"


def label_of(file_name: str) -> Label | None:
    parts = _ANSWER_NAME.fullmatch(file_name)
    return Label(int(parts[1]), parts[2], parts[3]) if parts else None
