"""Print the tables of docs/performance.md.

uv run --group benchmarks python -m benchmarks.speed [exact hierarchies startup scale wide]
"""

import importlib
import os
import sys

PARTS = ("exact", "hierarchies", "startup", "scale", "wide")


def duration(microseconds):
    scale, unit = (
        (1e6, "s") if microseconds >= 1e6 else (1e3, "ms") if microseconds >= 1e3 else (1, "µs")
    )
    return f"{float(f'{microseconds / scale:.3g}'):g} {unit}"


def compared(row):
    ours, theirs = row["ours_us"], row["peer_us"]
    times = duration(ours), row["peer"], duration(theirs), f"{theirs / ours:.3g}"
    return row["work"], row["through"], *times


def scaled(row):
    return row["work"], duration(row["usual_us"]), duration(row["large_us"])


def main(parts):
    # Set before NumPy loads, and inherited by every child process.
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ[name] = "1"
    for part in parts:
        header = "Work", "Through", "Ours", "Peer", "Its time", "Its time ÷ ours"
        cells = compared
        if part == "wide":
            header, cells = ("Work", "30 components", "300 components"), scaled
        rows = importlib.import_module(f"benchmarks.{part}").measure()
        for line in header, ["---"] * len(header), *map(cells, rows):
            print(f"| {' | '.join(line)} |")
        print(flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
