"""Methods in loose Python files, which need no package and no entry point."""

import importlib.util
import inspect
import sys
from pathlib import Path

from handful.errors import InputError
from handful.research.methods import METHODS, Method

LOADED: dict[str, type[Method]] = {}
"""By the file's stem. Only a file that the user names is ever run, never one that a run's record names."""


def method_name(target: str) -> str:
    """`FILE.py` or `FILE.py/VARIANT` is imported and becomes `STEM` or `STEM/VARIANT`. Anything else is kept."""
    path = Path(target)
    if path.suffix == ".py":
        return import_method(path)
    return f"{import_method(path.parent)}/{path.name}" if path.parent.suffix == ".py" else target


def import_method(file: Path) -> str:
    """Make the file's one method known under the file's stem, which is returned."""
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    name, path = file.stem, file.resolve()
    if name in METHODS:
        raise InputError(f"There is already a method named {name}: rename {file}.")
    if name in LOADED and Path(inspect.getfile(LOADED[name])) == path:
        return name
    spec = importlib.util.spec_from_file_location(f"handful_method_{name}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its imports of the files beside it
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(
            f"{file} cannot be imported ({type(error).__name__}: {error}): --debug shows where."
        ) from error
    own = (each for each in vars(module).values() if inspect.isclass(each) and each.__module__ == spec.name)
    found = [each for each in dict.fromkeys(own) if issubclass(each, Method) and not inspect.isabstract(each)]
    if len(found) != 1:
        raise InputError(f"{file} must define one subclass of Method that has a predict, and defines {len(found)}.")
    if "title" not in vars(found[0]):
        found[0].title = found[0].__name__
    LOADED[name] = found[0]
    return name
