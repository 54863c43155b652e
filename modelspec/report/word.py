"""Write tables as a Word document, in the style of a journal: three rules and no grid."""

import io
import itertools
from collections.abc import Sequence

import docx
from docx.document import Document
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml.ns import qn
from docx.oxml.parser import OxmlElement
from docx.shared import Inches, Pt, RGBColor
from docx.table import _Cell
from docx.text.paragraph import Paragraph

from modelspec.report.document import MARKS, Table, mark_letters
from modelspec.report.render import one_line

_TEXT_WIDTH = 6.5  # inches
_PADDING = 0.26
_CHARACTER = 0.06  # inches, at 9 points and with room for a wider font than Times


def _write(paragraph: Paragraph, text: str, points: float, bold: bool = False) -> None:
    """Add text, with its footnote marks as superscripts."""
    for position, part in enumerate(MARKS.split("\n".join(map(one_line, text.split("\n"))))):
        if part:
            run = paragraph.add_run(mark_letters(part) if position % 2 else part)
            run.font.size, run.font.bold, run.font.superscript = Pt(points), bold, bool(position % 2) or None


def _rule(cell: _Cell, *sides: str) -> None:
    """python-docx has no call for a cell's borders."""
    borders = OxmlElement("w:tcBorders")
    for side in sides:
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6", qn("w:color"): "000000"}))
    cell._tc.get_or_add_tcPr().append(borders)


def _add(document: Document, table: Table) -> None:
    if table.caption:
        document.add_paragraph(one_line(table.heading), "Caption")
    spanned = ("", *(text for name, span in table.spanners for text in (name, *[""] * (span - 1))))
    heads = [spanned, table.header] if table.spanners else [table.header]
    lines = [*heads, *table.rows, *table.footer]
    widths = [_CHARACTER * width + _PADDING for width in table.widths]
    widths[0] = max(1.0, min(widths[0], _TEXT_WIDTH - sum(widths[1:])))
    grid = document.add_table(len(lines), len(widths))
    grid.autofit = False
    for column, width in zip(grid.columns, widths, strict=True):
        column.width = Inches(width)
    tops, bottoms = {0, len(lines) - len(table.footer)}, {len(heads) - 1, len(lines) - 1}
    for at, (row, texts) in enumerate(zip(grid.rows, lines, strict=True)):
        for name in ["cantSplit", *["tblHeader"] * (at < len(heads))]:  # the heading repeats on every page
            row._tr.get_or_add_trPr().append(OxmlElement(f"w:{name}"))
        cells = row.cells
        for cell, width in zip(cells, widths, strict=True):
            cell.width = Inches(width)
        if table.spanners and at == 0:
            ends = itertools.accumulate((span for _, span in table.spanners), initial=1)
            for start, end in itertools.pairwise(ends):
                cells[start].merge(cells[end - 1])
        for position, (cell, text) in enumerate(zip(cells, texts, strict=True)):
            _rule(cell, *["top"] * (at in tops), *["bottom"] * (at in bottoms))
            paragraph = cell.paragraphs[0]
            paragraph.paragraph_format.keep_with_next = True
            if position >= table.labels:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
            elif at - len(heads) in table.indented:
                paragraph.paragraph_format.left_indent = Inches(0.15)
            _write(paragraph, text, 9, bold=at < len(heads) - 1)
    for note in table.notes:
        _write(document.add_paragraph(), one_line(note), 8)
    document.add_paragraph()


def to_docx(tables: Sequence[Table]) -> bytes:
    """The bytes of a .docx file."""
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    section = document.sections[0]
    section.left_margin = section.right_margin = Inches(1)
    normal, caption = document.styles["Normal"], document.styles["Caption"]
    normal.font.name, normal.paragraph_format.line_spacing = "Times New Roman", 1.0
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(1.5)
    caption.font.size, caption.font.color.rgb = Pt(11), RGBColor(0, 0, 0)
    caption.paragraph_format.keep_with_next, caption.paragraph_format.space_after = True, Pt(5)
    for table in tables:
        _add(document, table)
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()
