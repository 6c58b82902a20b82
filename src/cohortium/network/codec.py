"""Requests and results as bytes, exactly: a line of JSON, then the bytes of its arrays. Nothing in it is code."""

import json
import math
from dataclasses import fields
from typing import Any

import numpy as np

from cohortium.analyses.protocol import Request
from cohortium.analyses.result import Listing, Result

MAX_DEPTH = 50
_CLASSES: dict[str, Any] = {"request": Request, "result": Result, "listing": Listing}
_DTYPES = ("|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8")


def encode(value: Any) -> bytes:
    buffers: list[bytes] = []

    def tree(item: Any) -> Any:
        """A JSON list is a list; every other container is an object with one key, which names its type."""
        if isinstance(item, np.ndarray | np.generic) and not isinstance(item, str):
            dtype = item.dtype.newbyteorder("<")
            if dtype.str not in _DTYPES:
                raise TypeError(f"A message cannot hold an array of {item.dtype}.")
            buffers.append(item.astype(dtype, copy=False).tobytes())
            return {"array" if isinstance(item, np.ndarray) else "scalar": [dtype.str, item.shape]}
        if item is None or isinstance(item, str | int | float):
            return item
        if isinstance(item, bytes):
            buffers.append(item)
            return {"bytes": len(item)}
        if isinstance(item, list):
            return [tree(each) for each in item]
        if isinstance(item, tuple):
            return {"tuple": [tree(each) for each in item]}
        if isinstance(item, dict):
            return {"dict": [[tree(key), tree(each)] for key, each in item.items()]}
        for name, kind in _CLASSES.items():
            if isinstance(item, kind):
                return {name: {each.name: tree(getattr(item, each.name)) for each in fields(kind)}}
        raise TypeError(f"A message cannot hold a {type(item).__name__}.")

    return b"".join([json.dumps(tree(value), separators=(",", ":")).encode(), b"\n", *buffers])


def decode(content: bytes) -> Any:
    """Raises ValueError, whatever is wrong."""
    line, _, buffers = content.partition(b"\n")
    position = 0

    def take(size: int) -> bytes:
        nonlocal position
        if not 0 <= size <= len(buffers) - position:
            raise ValueError("an array is cut short")
        position += size
        return buffers[position - size : position]

    def value(item: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError("nested too deeply")
        if isinstance(item, list):
            return [value(each, depth + 1) for each in item]
        if not isinstance(item, dict):
            return item
        match list(item.items()):
            case [("array" | "scalar" as name, [dtype, list(shape)])] if dtype in _DTYPES and is_shape(shape):
                array = np.frombuffer(take(math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape).copy()
                return array if name == "array" else array[()]
            case [("bytes", int(size))]:
                return take(size)
            case [("tuple", list(items))]:
                return tuple(value(items, depth))
            case [("dict", list(pairs))]:
                return dict(value(pairs, depth - 1))
            case [(name, dict(members))] if name in _CLASSES:
                return _CLASSES[name](**{key: value(each, depth + 1) for key, each in members.items()})
        raise ValueError("an unknown type")

    try:
        decoded = value(json.loads(line), 0)
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    if position != len(buffers):
        raise ValueError("bytes are left over")
    return decoded


def is_shape(shape: Any) -> bool:
    return isinstance(shape, list) and len(shape) <= 8 and all(type(n) is int and 0 <= n < 2**31 for n in shape)
