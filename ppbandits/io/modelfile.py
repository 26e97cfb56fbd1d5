"""Load a model file: a script that defines `problem(**settings)`, and perhaps `simulation`."""

import ast
import contextlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ppbandits.core.errors import BanditError, ModelError
from ppbandits.problem.problem import Problem


def load(path: Path, settings: Mapping[str, str]) -> tuple[Problem, dict[str, Any]]:
    """Return the file's problem, and the arguments that it suggests for `simulate`."""
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # so that the file can import its neighbours
    with blamed_on(path):
        names = runpy.run_path(str(path))
    if not callable(names.get("problem")):
        raise ModelError(
            f"{path} must define a function problem(**settings) that returns a Problem"
        )
    functions = [names["problem"], names.get("simulation", lambda: {})]
    arguments = [_arguments(function, settings) for function in functions]
    for name in settings:
        if not any(name in taken for taken in arguments):
            known = ", ".join(inspect.signature(functions[0]).parameters) or "none"
            raise ModelError(f"{path} has no setting {name!r}; its settings are: {known}")
    with blamed_on(path):
        problem, options = (
            function(**given) for function, given in zip(functions, arguments, strict=True)
        )
    if not isinstance(problem, Problem):
        raise ModelError(f"problem() in {path} returned {type(problem).__name__}, not a Problem")
    if not isinstance(options, Mapping):
        raise ModelError(f"simulation() in {path} must return a mapping of arguments for simulate")
    return problem, dict(options)


@contextlib.contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turn an error in the user's own code into a message that names its line."""
    try:
        yield
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f"{path}, line {lines[-1]}" if lines else path
        kind = "" if isinstance(error, BanditError) else f"{type(error).__name__}: "
        raise ModelError(f"{where}: {kind}{error}") from error


def _arguments(function: Callable[..., Any], settings: Mapping[str, str]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {
        name: read_value(text, parameters[name].default if name in parameters else None)
        for name, text in settings.items()
        if takes_any or name in parameters
    }


def read_value(text: str, default: Any = None) -> Any:
    """Read a Python literal. Anything else is text, as is a setting whose default is text."""
    if isinstance(default, str):
        return text
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except SyntaxError, ValueError:
        return text
