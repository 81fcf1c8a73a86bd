"""Runs independent pieces of NumPy work side by side.

On matrices of a few hundred rows BLAS gains little from its threads, and the work between its calls gains nothing.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

MOST_THREADS = 4  # each holds a piece's arrays, and more would wait for the interpreter's lock

_limiting = threading.Lock()  # OpenBLAS's limit is the whole process's, and two callers must not restore each other's


def side_by_side(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """Each piece's result, in order. It takes no more threads than BLAS is allowed, and leaves BLAS one each."""
    if len(pieces) < 2:
        return list(map(work, pieces))
    blas = ThreadpoolController().select(user_api="blas")

    def limited(piece: Piece) -> Result:
        with blas.limit(limits=1):  # some builds of BLAS keep a limit for each thread
            return work(piece)

    with _limiting:
        threads = min([MOST_THREADS, *(library["num_threads"] for library in blas.info())])
        with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
            return list(pool.map(limited, pieces))
