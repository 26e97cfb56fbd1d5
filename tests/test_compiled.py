import os
import subprocess
import sys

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


def test_new_and_cached_machine_code_agree_to_the_last_bit(tmp_path):
    options = {"cwd": ROOT, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}}
    new, cached = (subprocess.check_output([sys.executable, "-c", SCRIPT], **options) for _ in "12")
    assert list(tmp_path.rglob("*.nbc"))
    assert new == cached
