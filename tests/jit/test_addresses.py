import numba
import numpy as np
import pytest

from ppbandits.jit import VectorFunction, address_of, call_address, kernel


@kernel
def add(*vectors):
    return (vectors[0] + vectors[1],)


@numba.njit
def call(address, first, second):
    return call_address(address, (first, second))


EMPTY = np.empty(0)


def test_a_strided_array_cannot_be_passed():
    address, numbers = address_of(add, (EMPTY, EMPTY)), np.arange(4.0)
    assert call(address, numbers[:2], numbers[2:]).tolist() == [2, 4]
    with pytest.raises(numba.TypingError, match="C-contiguous arrays, but argument 1"):
        call(address, numbers[:2], numbers[::2])


def test_a_vector_function_takes_any_layout():
    function = VectorFunction(address_of(add, (EMPTY, EMPTY)), 2)
    points, inputs = np.arange(6.0).reshape(2, 3).T, np.arange(4.0)[::2]
    np.testing.assert_array_equal(function.each(points, inputs), points + inputs)
