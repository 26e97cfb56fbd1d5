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


def main(parts):
    # Set before NumPy loads, and inherited by every child process.
    os.environ.update(
        dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    )
    if set(parts) - {"wide"}:
        print(
            "| Work | Through | Ours | Peer | Its time | Its time ÷ ours |\n|---|---|---|---|---|---|"
        )
    for part in parts:
        rows = importlib.import_module(f"benchmarks.{part}").measure()
        if part == "wide":
            print("\n| Work | Usual size | Time | Ten times the size |\n|---|---|---|---|")
        for row in rows:
            if part == "wide":
                cells = (
                    row["work"],
                    row["size"],
                    duration(row["usual_us"]),
                    duration(row["large_us"]),
                )
            else:
                ours, theirs = row["ours_us"], row["peer_us"]
                cells = (
                    row["work"],
                    row["through"],
                    duration(ours),
                    row["peer"],
                    duration(theirs),
                    f"{theirs / ours:.3g}",
                )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
