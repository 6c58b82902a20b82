"""Independent pieces of array work on all cores. NumPy releases the interpreter's lock."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Below this many numbers, starting threads costs more than they save.
_WORTH_THREADS = 1_000_000
_MAX_THREADS = 8
_THREAD_NAME = "cohortium"


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item], size: int) -> list[Outcome]:
    """`[work(item) for item in items]`, where `size` is how many numbers the work covers in all."""
    items = list(items)
    threads = min(os.cpu_count() or 1, _MAX_THREADS, len(items))
    if size < _WORTH_THREADS or threads < 2 or threading.current_thread().name.startswith(_THREAD_NAME):
        return [work(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    with _thread_pools().limit(limits=1), ThreadPoolExecutor(threads, _THREAD_NAME) as pool:
        return list(pool.map(work, items))


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
