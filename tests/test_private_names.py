"""A library's private names stand in a compat.py, where an upgrade can find them."""

import ast
import collections
import re

import pytest

from tests.helpers import ROOT

LIBRARIES = "pymc", "pytensor", "numba", "llvmlite"
NAMED_TUPLES = set(dir(collections.namedtuple("Any", "field")))


def is_private(name):
    return isinstance(name, str) and bool(re.fullmatch(r"_[a-zA-Z]\w*", name))


def defined_names(tree):
    for node in ast.walk(tree):
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.Name(id=name, ctx=ast.Store())
                | ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store())
                | ast.keyword(arg=name)
            ):
                yield name
            case ast.Assign(targets=[ast.Name(id="__slots__")], value=slots):
                yield from ast.literal_eval(slots)


def foreign_names(tree, ours):
    """Yield the private names that are imported from a library, or read from unknown objects."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                for alias in names:
                    parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                    yield from filter(is_private, parts if parts[0] in LIBRARIES else [])
            case ast.Attribute(attr=name) if not ast.unparse(node).startswith("np."):
                yield from {name} - ours if is_private(name) else []
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr"),
                args=[_, ast.Constant(value=name), *_],
            ):
                yield from {name} - ours if is_private(name) else []


def test_only_the_compat_modules_use_them():
    compat = {ROOT / "ppbandits" / layer / "compat.py" for layer in ("jit", "model")}
    paths = set((ROOT / "ppbandits").rglob("*.py")) - compat
    trees = {path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in paths}
    ours = NAMED_TUPLES.union(*map(defined_names, trees.values()))
    found = [(str(path), name) for path in trees for name in foreign_names(trees[path], ours)]
    assert found == []


@pytest.mark.parametrize(
    "line",
    [
        "from pymc.distributions.mixture import _BaseMixtureRV",
        "import numba._dispatcher",
        "graph._coords = {}",
        "getattr(op, '_print_name')",
    ],
)
def test_a_planted_use_is_found(line):
    tree = ast.parse(line)
    assert list(foreign_names(tree, set(defined_names(tree))))
