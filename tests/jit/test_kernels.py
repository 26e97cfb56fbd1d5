import os
import subprocess
import sys

import numba
import pytest
from numba.core.caching import CacheImpl

from ppbandits.jit import kernel
from tests.helpers import ROOT

SCRIPT = """
import ppbandits as ppb
from models import projects

agent = ppb.Agent(projects.problem(), discount=0.99, rng=0)
for _ in range(40):
    decision = agent.choose()
    agent.observe(decision, decision.scores[:3])
    print(decision.scores.tolist())
"""


@pytest.mark.slow
def test_new_and_cached_machine_code_agree_to_the_last_bit(tmp_path):
    options = {"cwd": ROOT, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}}
    new, cached = (subprocess.check_output([sys.executable, "-c", SCRIPT], **options) for _ in "12")
    assert list(tmp_path.rglob("*.nbc"))
    assert new == cached


def double(number):
    return 2 * number


@pytest.mark.parametrize("compile_", [kernel, numba.njit(cache=True)], ids=["ours", "pytensor's"])
@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("files", ["*.nbc", "*.nb?"])
def test_a_cut_cache_file_is_compiled_again(compile_, share, files, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compile_(double)(1)
    for path in tmp_path.rglob(files):
        os.truncate(path, int(path.stat().st_size * share))
    for hits in 0, 1:
        function = compile_(double)
        assert (function(2), function.stats.cache_hits.total()) == (4, hits)


def test_code_that_names_a_module_of_another_release_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    numba.njit(cache=True)(double)(1)
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(b"cppbandits.moved_away\nname\n.")  # a pickle of one global name
    assert numba.njit(cache=True)(double)(2) == 4


def test_a_kernel_needs_no_writable_folder(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert kernel(double)(2) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ({"NUMBA_DISABLE_JIT": "1"}, "Unset it"),
        ({"HOME": os.devnull, "PYTENSOR_FLAGS": ""}, "base_compiledir"),
    ],
)
def test_a_setting_that_stops_the_compilers_is_named(setting, remedy):
    command = [sys.executable, "-c", "import ppbandits"]
    ended = subprocess.run(command, cwd=ROOT, env=os.environ | setting, capture_output=True)
    last = ended.stderr.decode().splitlines()[-1]
    assert "BanditError" in last
    assert remedy in last


@pytest.mark.slow
def test_plain_counts_free_every_array_once():
    script = """
import numpy as np
from numba.core.runtime import rtsys
from ppbandits.jit import reproducible
import numba

@reproducible
@numba.njit
def tails(count):
    return [np.arange(size)[1:] for size in range(count)][-1]

assert tails(9).tolist() == [1, 2, 3, 4, 5, 6, 7]
counts = rtsys.get_allocation_stats()
assert counts.mi_alloc == counts.mi_free > 9
"""
    subprocess.check_call([sys.executable, "-c", script], env=os.environ | {"NUMBA_NRT_STATS": "1"})
