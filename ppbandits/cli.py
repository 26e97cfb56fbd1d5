"""The `ppbandits` command."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import xarray as xr

from ppbandits import plots
from ppbandits.core.errors import BanditError
from ppbandits.inference.choice import ENGINES
from ppbandits.io import modelfile
from ppbandits.io.files import write_netcdf
from ppbandits.policies import POLICIES, Policy
from ppbandits.simulation import simulate, summary

_DEFAULTS: dict[str, Any] = {"horizon": 500, "runs": 20}
_COUNT = click.IntRange(min=1)

_file = click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
_settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="A setting of the file's problem().",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ppbandits")
def main() -> None:
    """Thompson sampling for any PyMC model.

    A model file is a Python script that defines problem(**settings).

    \b
    Examples:
      ppbandits explain models/bridge.py
      ppbandits run models/bridge.py
    """


@main.command()
@_file
@_settings
def explain(file: Path, settings: tuple[str, ...]) -> None:
    """Say how the problem in FILE is understood, and which engine it gets.

    \b
    Example:
      ppbandits explain models/hierarchical.py --set arms=200 --set m=20
    """
    with _plain_errors():
        _say(modelfile.load(file, _pairs(settings, "--set"))[0].explain())


@main.command()
@_file
@_settings
@click.option("--horizon", type=_COUNT, help="Rounds in each run.  [default: the file's, or 500]")
@click.option("--runs", type=_COUNT, help="Runs of each policy.  [default: the file's, or 20]")
@click.option(
    "--policy",
    "names",
    multiple=True,
    metavar="NAME[:KEY=VALUE]",
    help=f"One of {', '.join(POLICIES)}. Repeat it to compare.",
)
@click.option("--engine", type=click.Choice(ENGINES), help="[default: auto]")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--jobs", type=int, default=1, show_default=True, help="Processes; -1 for all cores.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder that keeps finished runs, so that the command can be resumed or extended.  "
    "[default: a new folder in ppbandits-out]",
)
def run(
    file: Path,
    settings: tuple[str, ...],
    names: tuple[str, ...],
    seed: int,
    jobs: int,
    out: Path | None,
    **chosen: Any,
) -> None:
    """Simulate the problem in FILE, print a summary, and write result.nc and plots.

    \b
    Examples:
      ppbandits run models/bernoulli.py --set arms=5 --horizon 1000 --runs 200
      ppbandits run models/bernoulli.py --policy thompson --policy ucb:c=2
      ppbandits run models/bridge.py --runs 1000 --jobs 2 --out bridge-study
    """
    policies = {name: _policy(name) for name in names}
    with _plain_errors():
        problem, suggested = modelfile.load(file, _pairs(settings, "--set"))
        given = {"policies": policies or None, "rng": seed, "n_jobs": jobs, "resume": out, **chosen}
        options = _DEFAULTS | suggested | {k: v for k, v in given.items() if v is not None}
        _say(problem.explain() + "\n\nSimulating. A first use compiles for up to a minute.\n")
        with modelfile.blamed_on(file):
            result = simulate(problem, **options)
        _say(f"After {options['horizon']:,} rounds (early and late regret are per round):")
        _say(summary(result).to_string(float_format="{:.4g}".format, index_names=False))
        folder = out or _new_folder(file.stem)
        _say(f"\nWrote {', '.join(_write(result, folder))} to {folder}")


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (BanditError, OSError) as error:
        raise click.ClickException(_printable(str(error))) from error


def _printable(text: str) -> str:
    """Spell out control characters, so that a name in a model cannot steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def _say(text: str) -> None:
    click.echo(_printable(text))


def _pairs(texts: Any, option: str) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not NAME=VALUE", param_hint=option)
    return {name.strip(): value for name, value in (text.split("=", 1) for text in texts)}


def _policy(text: str) -> Policy:
    def bare(name: str) -> str:
        return re.sub(r"[^a-z]", "", name.lower())

    name, _, listed = text.partition(":")
    kinds = {bare(key): kind for short, kind in POLICIES.items() for key in (short, kind.__name__)}
    if bare(name) not in kinds or re.search(r"\d", name):
        message = f"{name!r} is not one of {', '.join(POLICIES)}; give settings as in ucb:c=2"
        raise click.BadParameter(message, param_hint="--policy")
    settings = _pairs(listed.split(",") if listed else [], "--policy")
    try:
        return kinds[bare(name)](**{key: modelfile.read_value(v) for key, v in settings.items()})
    except (TypeError, BanditError) as error:
        raise click.BadParameter(
            f"{error}. Give settings as in ucb:c=2", param_hint="--policy"
        ) from error


def _new_folder(stem: str) -> Path:
    candidates = (Path("ppbandits-out", f"{stem}-{number}") for number in itertools.count(1))
    folder = next(candidate for candidate in candidates if not candidate.exists())
    folder.mkdir(parents=True)
    return folder


def _write(result: xr.Dataset, folder: Path) -> list[str]:
    from matplotlib.figure import Figure  # needs no screen, unlike pyplot

    write_netcdf(result, folder / "result.nc")
    written = ["result.nc"]
    for name in "regret", "entropy", "information_ratio", "probabilities":
        if name in result:
            figure = Figure(figsize=plots.SIZE, layout="constrained")
            getattr(plots, f"plot_{name}")(result, figure.subplots())
            figure.savefig(folder / f"{name}.png", dpi=130)
            written.append(f"{name}.png")
    return written
