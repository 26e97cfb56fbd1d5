import os

# Tests already run side by side, and their matrices are too small to gain from threads.
for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ.setdefault(name, "1")
os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("PYTENSOR_FLAGS", "traceback__limit=0")  # else each new variable takes one

# Long files go first, paired so that the two workers seldom compile the same kernel at once.
FIRST = (
    "hard_cases",
    "families",
    "models",
    "contract",
    "references",
    "agent",
    "docs",
    "simulation",
)


def pytest_collection_modifyitems(items):
    order = {f"test_{name}": place for place, name in enumerate(FIRST)}
    items.sort(key=lambda item: order.get(item.path.stem, len(order)))
