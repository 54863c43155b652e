"""Check or run a model file."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelspec.api.common_rows import Bound, bind_all, columns_read
from modelspec.api.comparing import Plan, carry_out, warn_about
from modelspec.api.comparison import Comparison
from modelspec.api.table import table_options
from modelspec.backends.runtime.progress import working
from modelspec.errors import ModelspecError, require_path, warn
from modelspec.grammar.mistakes import suggest
from modelspec.report.folder import output
from modelspec.report.publication import no_ratio
from modelspec.results.coding import Coding, term_name
from modelspec.results.comparison import TableOptions
from modelspec.results.provenance import Provenance, describe
from modelspec.study.model_file import Mistake, ModelFile, mistake_error, read_model_file
from modelspec.study.sources import EXAMPLE, is_file, read_source

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Study:
    """A model file with its data read and its models bound."""

    path: Path
    file: ModelFile
    bound: Bound
    provenance: Provenance
    inputs: tuple[Path, ...]

    def model_mistakes(self) -> list[Mistake]:
        """The models that do not suit the data. They do not stop the others from running."""
        return [Mistake(("models", name), error) for name, error in self.bound.errors.items()]

    def question_mistakes(self) -> Iterator[Mistake]:
        """Effects, sensitivity curves and profiles that no model has the column or coefficient for."""
        designs = [model.design for model in self.bound.models.values()]
        if not designs or self.bound.errors:  # the name may belong to a model that could not be bound
            return
        columns = sorted({column for design in designs for column in design.spec.outcome.terms.columns})
        labels = list(dict.fromkeys(label for d in designs for label in d.encoder(d.spec.outcome.terms).labels))
        content = self.file.content
        questions: tuple[tuple[str, str, Sequence[str | None], list[str]], ...] = (
            ("effects", "column", [entry.column for entry in content.effects], columns),
            ("adjusted_means", "column", content.adjusted_means, columns),
            ("sensitivity", "coefficient", [entry.term for entry in content.sensitivity], labels),
            ("sensitivity", "column", [entry.effect for entry in content.sensitivity], columns),
            ("confidence_sets", "coefficient", content.confidence_sets, labels),
            ("tipping", "coefficient", [entry.term for entry in content.tipping], [*labels, *columns]),
            ("profiles", "coefficient", content.profiles, labels),
        )
        for key, noun, asked, known in questions:
            for position, name in enumerate(asked):
                if name is not None and name not in known:
                    message = f"No model's regression has the {noun} `{name}`. {suggest(name, known, noun + 's')}"
                    yield Mistake((key, position), message)
        for name in self.file.questions.groups:
            try:
                designs[0].source_column(name)
            except ModelspecError as error:
                key = "effects" if any(entry.by == name for entry in content.effects) else "tipping"
                yield Mistake(("by" if name == content.by else key,), str(error))
        yield from self._table_mistakes()

    def _table_mistakes(self) -> Iterator[Mistake]:
        if (table := self.file.content.table) is None:
            return
        designs = {name: self.bound.models[name].design for name in table.models or self.bound.models}
        codings = {name: Coding.of(design) for name, design in designs.items()}
        for name, design in designs.items():
            if table.exponentiate and codings[name].ratio is None:
                outcome = design.spec.outcome
                message = no_ratio(name, outcome.family, outcome.link, outcome.response.label)
                yield Mistake(("table", "exponentiate"), message)
        terms = list(dict.fromkeys(term_name(pieces) for c in codings.values() for pieces in c.pieces.values()))
        for term in table.terms:
            if term not in terms:
                yield Mistake(("table", "terms"), f"No model has the term `{term}`. {suggest(term, terms, 'terms')}")


def _source(path: Path, file: ModelFile) -> Any:
    section = file.content.data
    if section.example is not None:
        return EXAMPLE + section.example
    if section.path is None:
        message = 'The file names no data. Add path = "..." under [data], or give --data (data= in Python).'
        raise mistake_error(file.source, [Mistake(("data",), message)])
    return path.parent / os.path.expanduser(section.path)  # noqa: PTH111 - pathlib raises on a name such as ~data.csv


def open_study(path: _Path, data: Any = None) -> Study:
    """Read a model file and its data (or `data` in its place), and bind the models."""
    location = require_path(path, "The model file")
    file = read_model_file(path)
    section = file.content.data
    source = _source(location, file) if data is None else data
    options = section.model_dump(exclude={"path", "example"})
    with working("Reading the data"):
        try:
            frame = read_source(
                source, *columns_read(file.formulas.values(), file.questions, file.content.imputation), **options
            )
        except ModelspecError as error:
            if data is not None:
                raise
            key = ("data", "example" if section.path is None else "path")
            raise mistake_error(file.source, [Mistake(key, str(error))]) from None
        provenance = describe(source if is_file(source) else frame, frame)
        name = source if isinstance(source, str) and not is_file(source) else provenance.data
        provenance = dataclasses.replace(provenance, data=name, model_file=file.source.text)
        inputs = (location, *([Path(source)] if is_file(source) else []))
        return Study(
            location, file, bind_all(file.formulas, frame, imputation=file.content.imputation), provenance, inputs
        )


def _plan(study: Study) -> Plan:
    content = study.file.content
    table = None if content.table is None else table_options(TableOptions(), **content.table.model_dump())
    plan = Plan(study.file.questions, content.reference, title=content.title or study.path.stem, table=table)
    return dataclasses.replace(plan, **content.bootstrap.model_dump()) if content.bootstrap else plan


def output_folder(path: _Path, out: _Path | None) -> Path:
    """`out`, or by default NAME-results in the current folder."""
    return Path(f"{Path(path).stem}-results") if out is None else require_path(out, "out")


def run_study(study: Study, folder: Path, workers: Any) -> Comparison:
    """Fit, compare and write. Whatever would stop the writing is refused before the fitting."""
    from modelspec.report.folder import publishing, saved  # a check needs no matplotlib or xarray

    if mistakes := list(study.question_mistakes()):
        raise mistake_error(study.file.source, mistakes)
    if not study.bound.models:
        raise mistake_error(study.file.source, study.model_mistakes())
    output.check_folder(folder, [publishing.REPORT, saved.RESULTS, "tables/estimates.csv"], study.inputs)
    comparison = carry_out(study.bound, _plan(study), study.provenance, workers)
    publishing.save(comparison, folder, study.inputs)
    warn_about(comparison)
    return comparison


def run(path: _Path, out: _Path | None = None, *, data: Any = None, workers: Any = None) -> Comparison:
    """Fit and compare a model file's models, and write the report, tables, plots and results into `out`.

    `out` defaults to NAME-results in the current folder. `data` (a frame or a path) replaces the file's own, and
    `workers` is a number of processes or a Dask client.
    """
    return run_study(open_study(path, data), output_folder(path, out), workers)


def check(path: _Path, *, data: Any = None) -> dict[str, str]:
    """Raise an error that lists every mistake to be found without fitting, or return the resolved formulas by name."""
    study = open_study(path, data)
    if mistakes := [*study.model_mistakes(), *study.question_mistakes()]:
        raise mistake_error(study.file.source, mistakes)
    messages = [message for warned in study.bound.warnings.values() for message in warned]
    for message in dict.fromkeys([*study.bound.notes, *messages]):
        warn(message)
    return {name: model.formula for name, model in study.bound.models.items()}
