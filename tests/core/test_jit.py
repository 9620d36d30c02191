import copy
import os
import subprocess
import sys
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from expweights.core.jit import Callback, bind, call_back
from expweights.core.jit.lanes import inside, lanes, lanes_between, largest, maximum, total, where
from expweights.core.jit.peeling import peeled
from expweights.core.kernels import Scalars, Stack, copy_state, rolling_back, state_of


class Totals(Scalars):
    calls: float = 0.0


class Adder(NamedTuple):
    sums: np.ndarray
    totals: Totals
    step: float
    scratch: np.ndarray

    def add(self, times):
        for k in lanes(self.sums.size):
            self.scratch[k] = times * self.step
            self.sums[k] += self.scratch[k]
        self.totals.calls += 1


def adder(size=11):
    return Adder(np.zeros(size), Totals(), 0.5, np.zeros(size))


def reduce_and_double(values: np.ndarray) -> tuple[float, float]:
    summed, top = 0.0, -np.inf
    for k in lanes(values.size):
        summed += values[k]
        top = maximum(where(inside(k), values[k], -np.inf), top)
        values[k] *= 2.0
    return total(summed), largest(top)


@pytest.mark.parametrize("length", [1, 7, 8, 9, 16, 23])
def test_lanes_cover_an_array_and_nothing_beyond_it(length):
    memory = -np.arange(1.0, 41)
    summed, top = bind(reduce_and_double, memory[3 : 3 + length])()
    assert (summed, top) == (-np.arange(4, 4 + length).sum(), -4)
    doubled = np.flatnonzero(memory != -np.arange(1.0, 41))
    assert doubled.tolist() == list(range(3, 3 + length))


def test_an_annotated_function_has_its_loop_split():
    assert {"whole_lanes", "last_lanes"} <= set(peeled(reduce_and_double).__code__.co_names)


def test_a_function_without_source_is_compiled_as_it_is():
    names = {"lanes": lanes, "__name__": __name__}
    exec("def double(values):\n for k in lanes(values.size): values[k] *= 2.0", names)
    values = np.arange(11.0)
    bind(names["double"], values)()
    assert values.tolist() == list(range(0, 22, 2))


def add_to_each(nested):
    for i in range(len(nested)):
        for j in range(len(nested[i])):
            nested[i][j].add(10 * i + j)


def test_members_of_nested_stacks_are_separate():
    nested = Stack.of(Stack.of(adder(), 3), 2)
    bind(add_to_each, nested)()
    assert nested.members.members.sums[..., -1].tolist() == [[0, 0.5, 1], [5, 5.5, 6]]
    assert nested[1][2].totals.calls == 1


def test_state_can_be_copied_into_a_larger_kernel():
    small, large = adder(2), adder(3)
    small.add(4)
    copy_state(small, large)
    state = {path: piece.tolist() for path, piece in state_of(large)}
    assert state == {"sums": [2, 2, 0], "totals.calls": 1}


def add_what_python_says(kernel, function):
    kernel.add(1.0)
    kernel.add(call_back(function, 3.0, kernel.totals.calls))


def test_an_error_in_a_callback_reaches_the_caller_and_can_be_rolled_back():
    kernel, function = adder(), Callback(lambda a, calls: a / (calls - 3))
    step = rolling_back(bind(add_what_python_says, kernel, copy.deepcopy(function)), kernel)
    step()
    with pytest.raises(ZeroDivisionError):
        step()
    assert (kernel.sums[0], kernel.totals.calls) == (0.5 - 0.75, 2)


PROGRAM = """
import numpy as np, expweights as ew
from expweights.core.jit import on_compile
rng = np.random.default_rng(0)
X, y = rng.random((40, 11)), rng.random(40)
X[X < 0.2] = np.nan
with on_compile(lambda: print("compiling")):
    print(ew.replay(X, y, "squint", delay=2).predictions[-1].round(10))
"""


def run_program(preamble="", **variables):
    command = [sys.executable, "-W", "error", "-c", preamble + PROGRAM]
    return subprocess.check_output(command, env=os.environ | variables, text=True).split()


@cache
def interpreted_result():
    return run_program(NUMBA_DISABLE_JIT="1")


@pytest.mark.skipif("NUMBA_DISABLE_JIT" in os.environ, reason="nothing is compiled")
def test_code_compiles_once_and_agrees_with_plain_python(tmp_path):
    announced, first = run_program(NUMBA_CACHE_DIR=str(tmp_path))
    assert announced == "compiling"
    assert run_program(NUMBA_CACHE_DIR=str(tmp_path)) == [first]
    assert interpreted_result() == [first]


# Imports numba as a later release might be: working, but with other names for private attributes.
RENAME_IN_NUMBA = r"""
import re
from importlib.machinery import SourceFileLoader as Loader
private = re.compile(rb"\b(%s)\b")
def get_code(self, name, stock=Loader.get_code):
    if name.startswith("numba.") and private.search(source := self.get_data(self.path)):
        return compile(private.sub(rb"\1_renamed", source), self.path, "exec")
    return stock(self, name)
Loader.get_code = get_code
from expweights.core.jit import internals
from numba.core.registry import cpu_target
assert internals.no_reference_counting() == {}
assert internals.unoptimised_library(cpu_target.target_context.codegen(), "") is None
"""


@pytest.mark.skipif("NUMBA_DISABLE_JIT" in os.environ, reason="nothing is compiled")
def test_code_compiles_and_is_cached_without_the_private_attributes_of_numba(tmp_path):
    names = "_nrt|_cache|_load_overload|_optimize_final_module|_finalize_final_module|_finalized"
    preamble = RENAME_IN_NUMBA % names
    expected = interpreted_result()
    assert run_program(preamble, NUMBA_CACHE_DIR=str(tmp_path)) == ["compiling", *expected]
    assert run_program(preamble, NUMBA_CACHE_DIR=str(tmp_path)) == expected


def _add_at(target, places, values, between):
    for k in lanes(places.size):
        target[places[k]] = target[places[k]] + values[k]
    for k in lanes_between(8, 24):
        between[k] = 1.0


@pytest.mark.parametrize("count", [0, 3, 8, 21])
def test_lanes_read_and_write_scattered_places(count):
    rng, target, between = np.random.default_rng(0), np.arange(30.0), np.zeros(32)
    places, values, expected = rng.permutation(30)[:count], rng.normal(size=count), target.copy()
    expected[places] += values
    bind(_add_at, target, places, values, between)()
    assert (target == expected).all()
    assert np.flatnonzero(between).tolist() == list(range(8, 24))
