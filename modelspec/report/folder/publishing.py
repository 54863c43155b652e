"""The files that people read: tables in every format, plots, and the report that holds them all."""

import io
import re
import unicodedata
import warnings
from collections.abc import Sequence

import matplotlib.pyplot as plt

from modelspec.errors import warn
from modelspec.report.page import report
from modelspec.report.plots import gallery
from modelspec.results.comparison import TABLES, Comparison

REPORT = "report.html"
WRITERS = {
    "txt": Comparison.to_text,
    "md": Comparison.to_markdown,
    "tex": Comparison.to_latex,
    "csv": Comparison.to_csv,
    "json": Comparison.to_json,
}
# Text stays text in the SVG, so that the browser's fonts draw any alphabet. No date, so that a rerun changes no byte.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "modelspec", "pdf.fonttype": 42, "text.usetex": False}
_METADATA: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def file_stem(comparison: Comparison, name: str) -> str:
    """A safe file name for a model. Its position makes it unique, so nothing of the name need survive."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join([f"{comparison.names.index(name) + 1:02}", *re.findall("[a-z0-9]+", letters[:40])])


def _images(drawings: gallery.Drawings, kind: str, formats: Sequence[str]) -> dict[str, bytes]:
    images = {}
    with plt.rc_context(_SETTINGS), plt.ioff(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph|Matplotlib currently does not support")
        figure = drawings[kind]()
        try:
            for extension in formats:
                buffer = io.BytesIO()
                figure.savefig(buffer, format=extension, dpi=200, metadata=_METADATA[extension])
                images[extension] = buffer.getvalue()
        finally:
            plt.close(figure)
    if "png" in formats and any("Glyph" in str(warning.message) for warning in caught):
        message = (
            f"matplotlib's font lacks some letters, which {kind}.png and {kind}.pdf show as boxes. Use {kind}.svg."
        )
        warn(message)
    return images


def documents(comparison: Comparison) -> dict[str, bytes]:
    """The report, tables and plots, by relative path."""
    files = {
        f"tables/{table}.{extension}": (write(comparison, table).rstrip("\n") + "\n").encode()
        for table in TABLES
        if not getattr(comparison, table).empty
        for extension, write in WRITERS.items()
    }
    owners: dict[str | None, gallery.Drawings] = {None: gallery.across_models(comparison)}
    owners |= {result.name: gallery.of_model(comparison, result) for result in comparison.results}
    pictures: dict[str | None, dict[str, bytes]] = {name: {} for name in owners}
    for name, drawings in owners.items():
        for kind in drawings:
            images = _images(drawings, kind, ("svg", "png", "pdf") if kind == "forest" else ("svg",))
            stem = kind if name is None else f"{file_stem(comparison, name)}-{kind}"
            files |= {f"plots/{stem}.{extension}": image for extension, image in images.items()}
            pictures[name][kind] = images["svg"]
    return files | {REPORT: report(comparison, pictures).encode()}
