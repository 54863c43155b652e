"""Write documents as text, Markdown, LaTeX and HTML, with users' text kept as text."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable

from tabulate import tabulate

from modelspec.report.document import Block, Heading, Item, Items, Paragraph, Table

WIDTH = 100
_LATEX_WIDTH = 68  # what the article class holds at its normal size
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_NUMERIC = re.compile(r"[-+<()., \d]*(?:(?:e[-+]|inf)[-+()., \d]*)*")


def one_line(text: str) -> str:
    """Blank out control characters, with which a label could break a table or drive a terminal."""
    return _CONTROL.sub(" ", text)


def _lines(text: str) -> list[str]:
    return [one_line(line) for line in text.split("\n")]


def _cells(rows: Iterable[Iterable[str]], escape: Callable[[str], str]) -> list[list[str]]:
    return [[escape(cell) for cell in row] for row in rows]


def _tabulate(table: Table, escape: Callable[[str], str], style: str) -> str:
    header, *rows = _cells((table.header, *table.rows, *table.footer), escape)
    align = ["left" if column < table.labels else "right" for column in range(len(header))]
    return str(tabulate(rows, header, tablefmt=style, disable_numparse=True, colalign=align if rows else None))


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        one_line(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _text_items(items: tuple[Item, ...]) -> str:
    width = min(max(len(item.label) for item in items), 24) + 2
    indent, lines = " " * width, []
    for item in items:
        label = one_line(item.label).ljust(width - 2) + "  "
        if item.style == "code":
            lines.append(label + f"\n{' ' * len(label)}".join(_lines(item.text)))
        else:
            lines.append(_wrap(item.text, label, indent))
    return "\n".join(lines)


def _text(block: Block) -> str:
    match block:
        case Heading(text):
            return f"{one_line(text)}\n{'=' * min(len(text), WIDTH)}"
        case Paragraph(text):
            return _wrap(text)
        case Items(items):
            return _text_items(items)
        case Table():
            lines = _tabulate(block, one_line, "simple").split("\n")
            if block.footer:
                lines.insert(-len(block.footer), lines[1])
            title = [_wrap(block.title)] if block.title else []
            return "\n".join([*title, *(line.rstrip() for line in lines), *(_wrap(n, "", "  ") for n in block.notes)])


def _markdown_escape(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]<>|~&$#]", r"\\\g<0>", one_line(text).strip())
    # At the start of a paragraph, "- " and "1. " would open a list.
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+] ))", r"\1\\", text)


def _markdown(block: Block) -> str:
    escape = _markdown_escape
    match block:
        case Heading(text):
            return f"### {escape(text)}"
        case Paragraph(text):
            return escape(text)
        case Items(items):
            return "\n".join(f"- **{escape(item.label)}**: {escape(' '.join(item.text.split()))}" for item in items)
        case Table():
            title = [f"**{escape(block.title)}**"] if block.title else []
            return "\n\n".join([*title, _tabulate(block, escape, "pipe"), *map(escape, block.notes)])


_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_LATEX = {
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    # Brackets and stars are braced because the row break before them would take them as its argument.
    **{symbol: "{" + symbol + "}" for symbol in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "\N{MINUS SIGN}": "$-$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
    # pdflatex has no Greek outside mathematics.
    **{
        unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}"): f"$\\{name}$"
        for name in _GREEK.split()
    },
}


def _latex_escape(text: str) -> str:
    escaped = unicodedata.normalize("NFC", one_line(text)).translate(str.maketrans(_LATEX))
    return re.sub(r"-(?=-)", "-{}", escaped)


def _latex_rows(rows: Iterable[tuple[str, ...]], labels: int) -> list[str]:
    def cell(column: int, text: str) -> str:
        numeric = column >= labels and _NUMERIC.fullmatch(text)
        return _latex_escape(text).replace("-", "$-$").replace("inf", r"$\infty$") if numeric else _latex_escape(text)

    return [" & ".join(cell(column, text) for column, text in enumerate(row)) + r" \\" for row in rows]


def _latex(block: Block) -> str:
    escape = _latex_escape
    match block:
        case Heading(text):
            return rf"\paragraph*{{{escape(text)}}}"
        case Paragraph(text):
            return escape(text)
        case Items(items):
            return "\n".join(rf"\noindent\textbf{{{escape(item.label)}}} {escape(item.text)}\par" for item in items)
        case Table(header, rows, labels, footer, title, notes):
            size = r"\footnotesize\setlength{\tabcolsep}{3pt}" if block.width > _LATEX_WIDTH else ""
            lines = [
                *([rf"\noindent\textbf{{{escape(title)}}}\par\nopagebreak\smallskip"] if title else []),
                rf"{{{size}\noindent\begin{{tabular}}{{{'l' * labels}{'r' * (len(header) - labels)}}}",
                r"\toprule",
                *_latex_rows([header], len(header)),
                r"\midrule",
                *_latex_rows(rows, labels),
                *([r"\midrule", *_latex_rows(footer, labels)] if footer else []),
                r"\bottomrule",
                r"\end{tabular}\par}\smallskip",
                *(rf"{{\footnotesize\noindent {escape(note)}\par}}" for note in notes),
                r"\medskip",
            ]
            return "\n".join(lines)


def _html_rows(rows: Iterable[tuple[str, ...]], labels: int, tag: str = "td") -> str:
    def cell(column: int, text: str) -> str:
        return f'<{tag} style="text-align:{"left" if column < labels else "right"}">{html.escape(text)}</{tag}>'

    return "".join(f"<tr>{''.join(cell(column, text) for column, text in enumerate(row))}</tr>" for row in rows)


def _html_item(item: Item) -> str:
    text = html.escape(item.text)
    body = f'<code style="white-space:pre-wrap">{text}</code>' if item.style == "code" else text
    return f'<dt class="{item.style}">{html.escape(item.label)}</dt><dd>{body}</dd>'


def _html(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h4>{html.escape(text)}</h4>"
        case Paragraph(text):
            return f"<p>{html.escape(text)}</p>"
        case Items(items):
            return f"<dl>{''.join(map(_html_item, items))}</dl>"
        case Table(header, rows, labels, footer, title, notes):
            return (
                (f'<p class="title"><b>{html.escape(title)}</b></p>' if title else "")
                + f'<div style="overflow-x:auto"><table><thead>{_html_rows([header], labels, "th")}</thead>'
                + f"<tbody>{_html_rows(rows, labels)}</tbody>"
                + (f"<tfoot>{_html_rows(footer, labels)}</tfoot>" if footer else "")
                + "</table></div>"
                + "".join(f'<p class="note"><small>{html.escape(note)}</small></p>' for note in notes)
            )


_FRAMES = {
    "text": (_text, "{}"),
    "markdown": (_markdown, "{}\n"),
    "latex": (_latex, "% Needs \\usepackage{{booktabs}}\n{}\n"),
    # The classes stop a notebook's MathJax from reading a pair of dollar signs as mathematics.
    "html": (_html, '<div class="modelspec tex2jax_ignore mathjax_ignore">{}</div>'),
}


def render(blocks: Iterable[Block], style: str) -> str:
    """Write a document as "text", "markdown", "latex" or "html"."""
    write, frame = _FRAMES[style]
    return frame.format("\n\n".join(map(write, blocks)))
