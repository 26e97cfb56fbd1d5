"""Run the engines' contract with far more draws than the tests can afford.

    OMP_NUM_THREADS=1 python -m benchmarks.sampled_contract [engines]

All figures are discrepancies, in standard errors.
"""

import sys

from tests.inference.sampling import contract


def main(engines="mcmc,smc"):
    for engine in engines.split(","):
        for name, found in [
            ("calibration", contract.calibration(engine, runs=600)),
            ("frequencies", contract.frequencies(engine, choices=100_000)),
            ("Gaussian", contract.regret(engine, contract.gaussian(), 250, 200)),
            ("Bernoulli", contract.regret(engine, contract.bernoulli(), 250, 200)),
        ]:
            print(engine, name, *(f"{key} {z:+.1f}," for key, z in found.items()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
