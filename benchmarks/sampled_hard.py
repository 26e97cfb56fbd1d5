"""Check the sampled engines on posteriors that are known by other means.

    OMP_NUM_THREADS=1 python -m benchmarks.sampled_hard [engines [seeds [cases]]]

Rows arrive one by one for even seeds, and in one call for odd ones. The errors are the worst over
seeds and entries: of a mean, in posterior standard deviations, and of a standard deviation.
"""

import sys
import time

import numpy as np

from ppbandits.core.errors import InferenceError
from ppbandits.jit import Stream
from tests.inference.sampling.hard_cases import CASES, build, plan_for
from tests.inference.sampling.support import errors, feed

DRAWS = 2000


def check(name, engine, seed):
    _, rows, expected = build(name)
    started = plan_for(name, engine).start(Stream.seeded(seed))
    start = time.process_time()
    if seed % 2 or len(rows.weights) > 1000:
        started.update_rows(rows)
    else:
        feed(started, rows)
    seconds = time.process_time() - start
    return (*errors(started.draw_many(DRAWS), expected), seconds)


def main(engines="auto", seeds="4", names=""):
    for name in names.split(",") if names else CASES:
        for engine in engines.split(","):
            label = f"{name:40} {plan_for(name, engine).name:5}"
            try:
                mean, spread, seconds = np.max(
                    [check(name, engine, s) for s in range(int(seeds))], 0
                )
                print(f"{label} mean {mean:5.2f}  sd {spread:4.0%}  {seconds:6.2f} s", flush=True)
            except InferenceError as error:
                print(label, "refused:", error, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
