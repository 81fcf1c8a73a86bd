"""Reads the pickles in which data sets are passed around, without letting them run code."""

import pickle
from pathlib import Path
from typing import Any

from handful.errors import InputError

ALLOWED = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("_codecs", "encode"),  # how Python 3 writes bytes for Python 2
    ("collections", "OrderedDict"),
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are allowed")
        return super().find_class(module, name)


def load_arrays(file: Path) -> Any:
    """Plain containers and NumPy arrays, from Python 2 or 3. The keys of a dictionary at the top become text."""
    with file.open("rb") as stream:
        try:
            content = _ArrayUnpickler(stream, encoding="latin-1").load()
        except Exception as error:  # a damaged pickle raises nearly any type
            raise InputError(f"{file} cannot be read ({error}): get a fresh copy.") from None
    return {as_text(key): value for key, value in content.items()} if isinstance(content, dict) else content


def as_text(name: Any) -> str:
    return name.decode("latin-1") if isinstance(name, bytes) else str(name)
