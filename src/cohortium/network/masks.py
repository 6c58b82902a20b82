"""Pairwise masks: of each pair of sites, one adds a stream of random numbers and the other subtracts it."""

import json
from collections.abc import Mapping, Sequence

from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20

from cohortium.arrays import Matrix
from cohortium.network.keys import PrivateKey, PublicKey
from cohortium.network.ring import Ring


def add_masks(
    blocks: Sequence[tuple[Ring, Matrix]], site: str, key: PrivateKey, sites: Mapping[str, PublicKey], occasion: str
) -> None:
    """Mask the rows in place. No two messages of one site may share an `occasion`."""
    for other in sites.keys() - {site}:
        secret = key.shared_with(sites[other], json.dumps([occasion, *sorted((site, other))]).encode())
        # Each secret serves once, so the nonce can be fixed.
        stream = Cipher(ChaCha20(secret, bytes(16)), mode=None).encryptor()
        for ring, rows in blocks:
            mask = ring.unpack(stream.update(bytes(len(rows) * ring.width)))
            rows += mask if site < other else -mask
