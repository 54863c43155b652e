"""The readable files of a saved comparison: tables in every format, plots, and the report that holds them all."""

import io
import re
import threading
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from modelspec.backends.runtime.progress import working
from modelspec.errors import warn
from modelspec.report import tables
from modelspec.report.folder import output, saved
from modelspec.report.page import report
from modelspec.report.plots import gallery
from modelspec.report.publication import Publication
from modelspec.report.render import render
from modelspec.report.serializing import to_csv
from modelspec.report.word import to_docx
from modelspec.results.comparison import ComparisonResults

REPORT = "report.html"
_STYLES = {"txt": "text", "md": "markdown", "tex": "latex", "csv": "csv", "json": "json"}
# Text stays text in the SVG, so that the browser's fonts draw any alphabet. No date, so that a rerun changes no byte.
_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "modelspec",
    "pdf.fonttype": 42,
    "text.usetex": False,
}
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_DRAWING = threading.Lock()  # matplotlib's settings belong to the whole process


def _file_stem(comparison: ComparisonResults, name: str) -> str:
    """A safe file name for a model. Its position makes it unique, so nothing of the name need survive."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join([f"{comparison.names.index(name) + 1:02}", *re.findall("[a-z0-9]+", letters[:40])])


def _slug(name: str) -> str:
    """A supplement's name, which may come from a loaded file, as part of a file's name."""
    return re.sub(r"\W", "_", name, flags=re.ASCII)[:40]


def _lacks_letters(figure: Figure) -> bool:
    """Whether some of the figure's text is in none of matplotlib's chosen fonts."""
    paths = (font_manager.findfont(font_manager.FontProperties(family=[name])) for name in plt.rcParams["font.family"])
    known = {code for path in paths for code in font_manager.get_font(path).get_charmap()}
    return any(ord(letter) not in known for text in figure.findobj(Text) for letter in "".join(text.get_text().split()))


def _images(drawings: gallery.Drawings, kind: str, formats: Sequence[str]) -> dict[str, bytes]:
    images = {}
    # Only for this module's calls. `catch_warnings` would also take the warnings of other threads.
    warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support", module=re.escape(__name__))
    with _DRAWING, plt.rc_context(_SETTINGS), plt.ioff():
        figure = drawings[kind]()
        try:
            for extension in formats:
                buffer = io.BytesIO()
                figure.savefig(buffer, format=extension, dpi=200, metadata=_METADATA[extension])
                images[extension] = buffer.getvalue()
        finally:
            plt.close(figure)
    if "png" in formats and _lacks_letters(figure):
        message = (
            f"matplotlib's font lacks some letters, which {kind}.png and {kind}.pdf show as boxes. Use {kind}.svg."
        )
        warn(message)
    return images


def _publication(table: Publication) -> dict[str, bytes]:
    """The table for a paper, in every format."""
    styles = {"md": "markdown", "tex": "latex", "html": "html"}
    texts = {end: render(table.tables(style), style) for end, style in styles.items()} | {"csv": to_csv(table.frame())}
    texts["html"] = '<!DOCTYPE html><meta charset="utf-8">' + texts["html"]
    files = {f"tables/table.{end}": text.encode() for end, text in texts.items()}
    return files | {"tables/table.docx": to_docx(table.tables("word"))}


def _documents(comparison: ComparisonResults) -> dict[str, bytes]:
    """The report, tables and plots, by relative path."""
    files = {
        f"tables/{table}.{extension}": (tables.export(comparison, table, style).rstrip("\n") + "\n").encode()
        for table in tables.BUILDERS
        if not getattr(comparison, table).empty
        for extension, style in _STYLES.items()
    }
    files |= {f"tables/{_slug(name)}.csv": to_csv(frame).encode() for name, frame in comparison.supplements.items()}
    if comparison.table_options is not None:
        files |= _publication(Publication(comparison, comparison.table_options))
    owners: dict[str | None, gallery.Drawings] = {None: gallery.across_models(comparison)}
    owners |= {result.name: gallery.of_model(comparison, result) for result in comparison.results}
    pictures: dict[str | None, dict[str, bytes]] = {name: {} for name in owners}
    for name, drawings in owners.items():
        for kind in drawings:
            images = _images(drawings, kind, ("svg", "png", "pdf") if kind in ("forest", "table") else ("svg",))
            stem = kind if name is None else f"{_file_stem(comparison, name)}-{kind}"
            files |= {f"plots/{stem}.{extension}": image for extension, image in images.items()}
            pictures[name][kind] = images["svg"]
    return files | {REPORT: report(comparison, pictures).encode()}


def save(comparison: ComparisonResults, folder: Path, inputs: Iterable[Path] = ()) -> Path:
    """Write everything into `folder`, but over none of `inputs`. Returns the report's path."""
    with working("Writing the report"):
        stems = {name: _file_stem(comparison, name) for name in comparison.bootstraps}
        output.write_folder(folder, _documents(comparison) | saved.files(comparison, stems), inputs)
    return folder / REPORT
