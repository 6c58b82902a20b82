"""Each party's keys: Ed25519 to sign, X25519 to agree on masks and to receive encrypted answers."""

import base64
import hashlib
import hmac
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from cohortium.errors import ExchangeError

SIGNATURE_BYTES = 64
_PUBLIC_PREFIX = "cohortium1"
_PRIVATE_PREFIX = "COHORTIUM-PRIVATE-KEY-1"
_PRIVATE_LINE = re.compile(rf"^{_PRIVATE_PREFIX} ([0-9a-f]{{64}})\s*$".encode(), re.MULTILINE)
_HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=b"cohortium 1 " + purpose).derive(secret)


@dataclass(frozen=True)
class PublicKey:
    signing: bytes
    agreement: bytes

    def __str__(self) -> str:
        """One word, so that a double click selects it, ending in a checksum that catches a slip in copying."""
        both = self.signing + self.agreement
        return _PUBLIC_PREFIX + base64.b32encode(both + hashlib.sha256(both).digest()[:6]).decode().lower()

    @staticmethod
    @lru_cache(maxsize=2048)
    def parse(text: str) -> "PublicKey":
        """Raises ValueError."""
        text = text.strip().lower()
        both = base64.b32decode(text.removeprefix(_PUBLIC_PREFIX), casefold=True)
        key = PublicKey(both[:32], both[32:64])
        if len(both) != 70 or str(key) != text:
            raise ValueError("not a public key")
        return key

    def has_signed(self, content: bytes, signature: bytes) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.signing).verify(signature, content)
        except InvalidSignature:
            return False
        return True

    def encrypt(self, content: bytes, context: bytes) -> bytes:
        return _HPKE.encrypt(content, X25519PublicKey.from_public_bytes(self.agreement), context)


class PrivateKey:
    """All of a party's secrets come from one random seed."""

    def __init__(self, seed: bytes) -> None:
        self._signing = Ed25519PrivateKey.from_private_bytes(_derive(seed, b"signing"))
        self._agreement = X25519PrivateKey.from_private_bytes(_derive(seed, b"agreement"))
        self._tagging = _derive(seed, b"tagging")
        self.public = PublicKey(
            self._signing.public_key().public_bytes_raw(), self._agreement.public_key().public_bytes_raw()
        )

    def sign(self, content: bytes) -> bytes:
        return self._signing.sign(content)

    def decrypt(self, content: bytes, context: bytes) -> bytes:
        """Raises ValueError."""
        try:
            return _HPKE.decrypt(content, self._agreement, context)
        except InvalidTag:
            raise ValueError("not encrypted to this key") from None

    def shared_with(self, other: PublicKey, context: bytes) -> bytes:
        """A secret that only the owner of `other` can also derive; each context gives an unrelated one."""
        return _derive(self._agreement.exchange(X25519PublicKey.from_public_bytes(other.agreement)), b"mask " + context)

    def tag(self, content: bytes) -> bytes:
        """Tells others whether two contents are equal, and nothing else about them."""
        return hmac.digest(self._tagging, content, "sha256")


def create_key(path: Path) -> PrivateKey:
    """The file is its owner's alone from the first byte. An empty file, as a killed command may leave, is filled."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file() and path.stat().st_size == 0:
        path.unlink()
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        seed = _seed_in(path) if path.is_file() else None
        held = f"\nIts public key is {PrivateKey(seed).public}" if seed else ""
        raise ExchangeError(
            f"{path} exists, and is never overwritten. For a new key, name another file.{held}"
        ) from None
    seed = os.urandom(32)
    key = PrivateKey(seed)
    with os.fdopen(descriptor, "w") as file:
        file.write(f"# Never send this file. Its public key, which you may send:\n# {key.public}\n")
        file.write(f"{_PRIVATE_PREFIX} {seed.hex()}\n")
        file.flush()
        os.fsync(descriptor)
    return key


def load_key(path: Path) -> PrivateKey:
    try:
        seed = _seed_in(path)
    except OSError as error:
        raise ExchangeError(
            f"The key {path} cannot be read ({error.strerror}). Check the path; `cohortium keygen` makes a key."
        ) from None
    if seed is None:
        raise ExchangeError(f"{path} is not a private key in format 1. Give the file that `cohortium keygen` wrote.")
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise ExchangeError(
            f"Other users of this machine have access to the key {path}. Run `chmod 600 {path}` or, if that disk "
            "keeps no permissions, move the key and its ledger to your home folder."
        )
    return PrivateKey(seed)


def _seed_in(path: Path) -> bytes | None:
    with path.open("rb") as file:
        line = _PRIVATE_LINE.search(file.read(4096))
    return bytes.fromhex(line[1].decode()) if line else None
