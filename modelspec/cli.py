"""The command line. Results go to standard output; progress, warnings and errors to standard error."""

# Each command imports only what it needs, so that the program starts fast.

import gc
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from modelspec.errors import ModelspecError, ModelspecWarning, UsageError
from modelspec.version import __version__

_INTERRUPTED = 130  # the shell's code for Ctrl-C
_CONNECT_SECONDS = 10
_FORMATS = click.Choice(["text", "json", "csv", "markdown", "latex"])


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


class _Commands(click.Group):
    """Turns a user's mistake or interrupt into a message and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # a redirected table must not depend on the system's code page
        with warnings.catch_warnings():  # for the whole process, whose one command this is; workers use `warn`
            warnings.simplefilter("default", ModelspecWarning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except ModelspecError as error:
                raise click.ClickException(str(error)) from None
            except MemoryError:
                raise click.ClickException("Out of memory. Try fewer workers, or a smaller model.") from None
            except KeyboardInterrupt:
                click.echo("\nInterrupted.", err=True)
                ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="modelspec")
def main() -> None:
    """Regressions whose outcome is missing for some rows."""


def _parallel_options(command: Callable[..., None]) -> Callable[..., None]:
    workers = click.option(
        "--workers", type=click.IntRange(1), help="Processes to use. Default: all, if the work is long."
    )
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
    return workers(scheduler(command))


@contextmanager
def _workers(count: int | None, address: str | None) -> Iterator[Any]:
    if address is None:
        yield count
        return
    if count is not None:
        raise UsageError("Give --workers or --scheduler, not both.")
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('--scheduler needs Dask: pip install "dask[distributed]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot reach a Dask scheduler at {address} ({error}). Give it as tcp://HOST:PORT.") from None
    with client:
        yield client


@contextmanager
def _importing() -> Iterator[None]:
    """Imports make many objects and no garbage. Looking for some, now and at exit, takes a fifth of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _print(text: str) -> None:
    click.echo(text.rstrip("\n"))


@main.command()
@click.argument("formula")
@click.argument("data")
@click.option("--bootstrap", type=click.IntRange(2), metavar="N", help="Add intervals from N bootstrap replicates.")
@click.option("--seed", type=click.IntRange(0), help="The bootstrap's seed.")
@click.option("--reselect", is_flag=True, help="Repeat a penalty's selection in every replicate.")
@click.option("--format", "style", type=_FORMATS, default="text", show_default=True)
@click.option(
    "--level", type=click.FloatRange(0, 1, min_open=True, max_open=True), default=0.95, help="Of the intervals."
)
@click.option("--vcov", type=click.Choice(["robust", "model"]), default="robust", show_default=True)
@_parallel_options
@click.option(
    "--missing",
    multiple=True,
    metavar="CODE",
    help="A code for a missing value, such as -99, or age=-99 for one column. Repeatable.",
)
@click.option(
    "--not-missing",
    multiple=True,
    metavar="TEXT",
    help="Text that is a real level, such as NA, or region=NA for one column. Repeatable.",
)
@click.option("--sheet", metavar="NAME", help="The sheet of an Excel file: its name, or else its position from 0.")
@click.option("--separator", metavar="CHAR", help=r"The separator of a text file; \t for a tab.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark of a text file.")
@click.option("--encoding", metavar="NAME", help="The encoding of a text file, if it is not UTF-8.")
def fit(
    formula: str,
    data: str,
    *,
    bootstrap: int | None,
    seed: int | None,
    reselect: bool,
    style: str,
    level: float,
    vcov: str,
    workers: int | None,
    scheduler: str | None,
    **reading: Any,
) -> None:
    """Fit FORMULA to DATA and print the summary.

    DATA is a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file, or built-in data such as example:shadow.

    \b
    modelspec fit "y ~ u1 + u2 + z | shadow(z)" example:shadow --bootstrap 1000 --seed 1
    """  # noqa: D301 - click's mark for a paragraph that must not be rewrapped
    with _importing():
        from modelspec.api.model import Model
        from modelspec.backends.runtime.progress import working
        from modelspec.design import label_columns
        from modelspec.fitting import vocabulary
        from modelspec.report.summary import export
        from modelspec.spec import parse
        from modelspec.study.sources import read_source

    if bootstrap is None and (seed is not None or reselect or scheduler):
        raise UsageError("--seed, --reselect and --scheduler apply to the bootstrap. Add --bootstrap 1000.")
    spec = parse(formula, vocabulary())
    with _workers(workers, scheduler) as pool:
        with working("Reading the data"):
            frame = read_source(data, sorted(spec.columns), sorted(label_columns(spec)), **reading)
        result = Model(formula, frame).fit(vcov)
        draws = result.bootstrap(bootstrap, seed=seed, workers=pool, reselect=reselect) if bootstrap else None
    _print(export(result, style, draws, level))


_DATA = click.option("--data", metavar="PATH", help="Use this data in place of the one that the file names.")


@main.command()
@click.argument("model_file")
@click.option("--out", metavar="DIR", help="The folder to write. Default: NAME-results, for NAME.toml.")
@_DATA
@_parallel_options
def run(model_file: str, out: str | None, data: str | None, workers: int | None, scheduler: str | None) -> None:
    """Fit and compare the models of MODEL_FILE, and write the report, tables, plots and results."""
    os.environ["MPLBACKEND"] = "agg"  # plots go to files, so no window is needed
    with _importing():
        from modelspec.study.model_file import mistake_error
        from modelspec.study.runner import open_study, output_folder, run_study

    study, folder = open_study(model_file, data), output_folder(model_file, out)
    with _workers(workers, scheduler) as pool:
        comparison = run_study(study, folder, pool)
    _print(str(comparison))
    click.echo(f"\nWrote {folder / 'report.html'}, with tables, plots and results beside it.", err=True)
    if mistakes := study.model_mistakes():
        raise mistake_error(study.file.source, mistakes)
    if not comparison.records:
        raise click.ClickException("No model could be fitted. The report gives the reasons.")


@main.command()
@click.argument("model_file")
@_DATA
def check(model_file: str, data: str | None) -> None:
    """Find every mistake in MODEL_FILE that needs no fitting, and print each model with its defaults written out."""
    with _importing():
        from modelspec.report.render import one_line
        from modelspec.study import runner

    for name, formula in runner.check(model_file, data=data).items():
        _print(one_line(f"{name}: {formula}"))
    click.echo("No mistakes found.", err=True)
