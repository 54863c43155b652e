"""The command line. Results go to standard output; progress, warnings and errors to standard error."""

# Each command imports only what it needs, so that the program starts fast.

import functools
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from modelspec.errors import FitError, ModelspecError, ModelspecWarning, UsageError
from modelspec.version import __version__

_INTERRUPTED = 130  # the shell's code for Ctrl-C
_CONNECT_SECONDS = 10
_FORMATS = click.Choice(["text", "json", "csv", "markdown", "latex", "html"])
_KINDS = click.Choice(["robust", "model", "jackknife", "replicates"])
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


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


_Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _options(*options: _Decorator) -> _Decorator:
    """Several options as one decorator, listed in this order."""
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def _repeatable(*names: str, metavar: str, about: str, **settings: Any) -> _Decorator:
    return click.option(*names, multiple=True, metavar=metavar, help=f"{about} Repeatable.", **settings)


_PARALLEL = _options(
    click.option("--workers", type=click.IntRange(1), help="Processes to use. Default: all, if the work is long."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
)
_READING = _options(
    _repeatable(
        "--missing", metavar="CODE", about="A code for a missing value, such as -99, or age=-99 for one column."
    ),
    _repeatable(
        "--not-missing", metavar="TEXT", about="Text that is a real level, such as NA, or region=NA for one column."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of an Excel file: its name, or else its position from 0."),
    click.option("--separator", metavar="CHAR", help=r"The separator of a text file; \t for a tab."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark of a text file."),
    click.option("--encoding", metavar="NAME", help="The encoding of a text file, if it is not UTF-8."),
)
_QUESTIONS = _options(
    click.option("--level", type=_SHARE, default=0.95, help="Of the intervals."),
    click.option("--vcov", type=_KINDS, help="The kind of standard errors. Default: the method's own."),
    click.option("--mean", is_flag=True, help="Add the outcome's mean in the population."),
    _repeatable(
        "--quantile", "quantiles", metavar="Q", about="Add a quantile of the outcome, such as 0.5.", type=_SHARE
    ),
    _repeatable("--effect", "effects", metavar="COLUMN", about="Add a column's average effect."),
    _repeatable("--adjusted-means", metavar="COLUMN", about="Add the mean if everyone had each of its levels."),
    click.option("--by", metavar="COLUMN", help="Give the means, quantiles and effects within each of its levels too."),
    _repeatable("--test", "tests", metavar="TEXT", about='Test a whole term, or equations such as "age = 0.5".'),
    _repeatable(
        "--confidence-set", "confidence_sets", metavar="TERM", about="Add a set that holds under a weak shadow."
    ),
    _repeatable("--sensitivity", metavar="TERM", about="Trace a coefficient as the assumption fails."),
    _repeatable("--tipping", metavar="TERM", about="Shift the missing outcomes until the conclusion changes."),
)
_TABLE = _options(
    click.option("--exponentiate", is_flag=True, default=None, help="Print a table of odds, risk or rate ratios."),
    click.option("--digits", type=click.IntRange(0), help="Print the table for a paper, with these decimals."),
    click.option("--caption", metavar="TEXT", help="Print the table for a paper, with this caption."),
    _repeatable("--label", "labels", metavar="NAME=TEXT", about="Print the table for a paper, with this label."),
    click.option("--docx", metavar="PATH", help="Write the table for a paper as a Word document."),
)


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
@click.option("--imputation", metavar="COLUMN", help="The column that numbers the imputations, to pool over them.")
@_QUESTIONS
@_TABLE
@_PARALLEL
@_READING
def fit(
    formula: str,
    data: str,
    *,
    bootstrap: int | None,
    seed: int | None,
    reselect: bool,
    style: str,
    imputation: str | None,
    docx: str | None,
    workers: int | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Fit FORMULA to DATA and print the summary.

    DATA is a CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file, or built-in data such as example:health.

    \b
    modelspec fit "weight_kg ~ age + waist_cm | shadow(waist_cm)" example:health --mean
    """  # noqa: D301 - click's mark for a paragraph that must not be rewrapped
    with _importing():
        from modelspec.api.analysis import answer, confidence_sets, with_bootstrap_limits
        from modelspec.api.common_rows import columns_read
        from modelspec.api.model import Model
        from modelspec.api.questions import Questions
        from modelspec.api.table import table_of_result
        from modelspec.backends.runtime.progress import working
        from modelspec.fitting import vocabulary
        from modelspec.report.render import render
        from modelspec.report.summary import answer_tables, export_result, supplement_block
        from modelspec.spec import parse
        from modelspec.study.sources import read_source

    if bootstrap is None and (seed is not None or reselect or scheduler):
        raise UsageError("--seed, --reselect and --scheduler apply to the bootstrap. Add --bootstrap 1000.")
    reading = {key: options.pop(key) for key in ("missing", "not_missing", "sheet", "separator", "decimal", "encoding")}
    layout = {key: options.pop(key) for key in ("exponentiate", "digits", "caption")}
    layout["labels"] = _labels(options.pop("labels"))
    published = any(value is not None for value in layout.values())
    if style in ("csv", "json") and published and docx is None:
        raise UsageError(f"The table for a paper has no {style} form. Use another --format, or --docx.")
    asked = Questions.of(**options)
    parse(formula, vocabulary())
    with _workers(workers, scheduler) as pool:
        with working("Reading the data"):
            frame = read_source(data, *columns_read([formula], asked, imputation), **reading)
        model = Model(formula, frame, imputation=imputation)
        try:
            fitted = model.fit(asked.vcov)
        except FitError:
            for each in confidence_sets(model, asked, {}):
                _print(render([supplement_block(each)], "text"))
            raise
        result, draws = answer("", formula, fitted, asked), None
        if result.unanswered:
            raise UsageError("\n".join(f"{question}: {why}" for question, why in result.unanswered.items()))
        if bootstrap:
            draws = fitted.bootstrap(bootstrap, seed=seed, workers=pool, reselect=reselect)
            result = with_bootstrap_limits(result, draws, asked)
    if docx is not None:
        table_of_result(result, draws, **layout).to_docx(docx)
    if published and style not in ("csv", "json"):
        _print(getattr(table_of_result(result, draws, **layout), f"to_{style}")())
        if answers := answer_tables(result):
            _print("\n" + render(map(supplement_block, answers), style))
    else:
        _print(export_result(result, style, draws))


def _labels(pairs: Sequence[str]) -> dict[str, str] | None:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise UsageError(f'--label takes a name and its text, such as "age=Age, years"; not {wrong[0]!r}.')
    return {name: text for name, _, text in (pair.partition("=") for pair in pairs)} or None


@main.command()
@click.argument("formula")
@click.argument("data")
@click.argument("candidates", nargs=-1)
@click.option("--candidates", "listed", multiple=True, metavar="A,B", help="The candidates, separated by commas.")
@click.option("--plot", metavar="FILE", help="Also save the plot, as PNG, SVG or PDF.")
@click.option("--format", "style", type=_FORMATS, default="text", show_default=True)
@click.option("--level", type=_SHARE, default=0.95, help="Of the intervals.")
@_READING
def shadows(
    formula: str,
    data: str,
    candidates: tuple[str, ...],
    *,
    listed: tuple[str, ...],
    plot: str | None,
    style: str,
    level: float,
    **reading: Any,
) -> None:
    """Fit FORMULA to DATA with each of the CANDIDATES as its shadow, and show whether they agree.

    \b
    modelspec shadows "weight ~ age" women.csv arm waist height --plot shadows.png
    """  # noqa: D301
    os.environ["MPLBACKEND"] = "agg"
    with _importing():
        from modelspec.api import shadows as api
        from modelspec.api.common_rows import columns_named
        from modelspec.report.shadows import describe_shadows
        from modelspec.study.sources import read_source

    if plot is not None and not plot.lower().endswith((".png", ".svg", ".pdf")):
        raise UsageError("--plot names a file that ends in .png, .svg or .pdf.")
    names = [*candidates, *(name.strip() for each in listed for name in each.split(","))]
    frame = read_source(data, *columns_named(api.formulas_for(formula, names).values()), **reading)
    table = api.shadows(formula, frame, candidates=names, level=level)
    _print(describe_shadows(table, style))
    if plot is not None:
        try:
            table.plot().savefig(plot, dpi=200)
        except OSError as error:
            raise UsageError(f"Cannot write {plot}: {error.strerror}.") from None


_DATA = click.option("--data", metavar="PATH", help="Use this data in place of the one that the file names.")


@main.command()
@click.argument("model_file")
@click.option("--out", metavar="DIR", help="The folder to write. Default: NAME-results, for NAME.toml.")
@_DATA
@_PARALLEL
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
