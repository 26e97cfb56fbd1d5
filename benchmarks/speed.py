"""Print the tables of docs/performance.md.

uv run --group benchmarks python -m benchmarks.speed [PART ...]

A part is one of `PARTS`. `applied:NAME` and `histories:NAME` take one model alone.
"""

import importlib
import os
import sys

PARTS = ("applied", "histories", "exact", "hierarchies", "startup", "scale", "wide")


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


def table(part):
    """Yield a table's lines, as text or microseconds."""
    part, *names = part.split(":")
    if part in ("applied", "histories"):
        from benchmarks import applied, applied_models

        lines = applied.rounds_table if part == "applied" else applied.histories_table
        yield from lines([getattr(applied_models, name) for name in names]) if names else lines()
    elif part == "wide":
        yield "Work", "30 components", "300 components"
        yield from map(scaled, importlib.import_module("benchmarks.wide").measure())
    else:
        yield "Work", "Through", "Ours", "Peer", "Its time", "Its time ÷ ours"
        yield from map(compared, importlib.import_module(f"benchmarks.{part}").measure())


def main(parts):
    # Set before NumPy loads, and inherited by every child process.
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ[name] = "1"
    for part in parts:
        for number, line in enumerate(table(part)):
            cells = [cell if isinstance(cell, str) else duration(cell) for cell in line]
            print(f"| {' | '.join(cells)} |", flush=True)
            if not number:
                print("| --- " * len(cells) + "|")
        print()


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
