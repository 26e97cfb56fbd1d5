import dataclasses

import numpy as np
import pymc as pm
import pytest

import ppbandits as ppb


@pytest.fixture(scope="module")
def problem():
    with pm.Model() as model:
        x, day = pm.Data("x", np.zeros((2, 3))), pm.Data("day", np.array(0, "int32"))
        pm.Normal("y", x @ pm.Normal("w", shape=3) + day)
    return ppb.Problem(model, "y", context=["x", "day"])


X = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype("float32"), X.tolist()])
@pytest.mark.parametrize("day", [4, 4.0, np.int64(4), np.int8(4), np.array(4), [4]])
def test_every_spelling_of_a_context_reads_alike(problem, x, day):
    context = problem.inputs.read({"day": day, "x": x})
    read, kept = problem.spec.inputs.unpack(context.inputs), context.constraints.context["x"]
    assert (read["x"].tolist(), read["day"]) == (X.tolist(), 4)
    assert not (kept.flags.writeable or np.shares_memory(kept, x))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"x": X + np.inf}, "'x' holds NaN"),
        ({"day": np.nan}, "'day' holds NaN"),
        ({"day": 0.5}, "'day' must be whole"),
        ({"day": 2**63}, "'day' must be whole"),
        ({"day": 10**400}, "'day' must be numbers"),
        ({"x": X.T}, "has the shape"),
        ({"x": 1.0}, "has the shape"),
        ({"z": 1.0}, "unknown context"),
    ],
)
def test_a_bad_context_is_named(problem, change, complaint):
    with pytest.raises(ppb.DataError, match=complaint):
        problem.inputs.read({"x": X, "day": 1} | change)


def test_a_problem_cannot_be_changed(problem):
    with pytest.raises(dataclasses.FrozenInstanceError):
        problem.actions = ppb.TopM(2)
