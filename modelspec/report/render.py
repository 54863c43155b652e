"""Write documents as text, Markdown, LaTeX and HTML, with users' text kept as text."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tabulate import tabulate

from modelspec.report.document import MARKS, Block, Heading, Item, Items, Paragraph, Table, mark_letters

WIDTH = 100
_LATEX_WIDTH = 68  # what the article class holds at its normal size
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_NUMERIC = re.compile(r"[-+<()., \d∞?]*(?:(?:e[-+]|inf)[-+()., \d∞?]*)*")


def one_line(text: str) -> str:
    """Blank out control characters, with which a label could break a table or drive a terminal."""
    return _CONTROL.sub(" ", text)


def _lines(text: str) -> list[str]:
    return [one_line(line) for line in text.split("\n")]


def _spanned(table: Table, join: Callable[[str, str, int], str]) -> list[str]:
    """The header, with each spanner joined to the first heading under it. `join` also takes that column's width."""
    header, at = list(table.header), table.labels
    for text, span in table.spanners:
        header[at] = join(one_line(text), header[at], table.widths[at])
        at += span
    return header


def _tabulate(table: Table, header: list[str], escape: Callable[[str], str], indent: str, style: str) -> str:
    rows = [[escape(cell) for cell in row] for row in (*table.rows, *table.footer)]
    for at in table.indented:
        rows[at][0] = indent + rows[at][0]
    align = ["left" if column < table.labels else "right" for column in range(len(header))] if rows else None
    heads = list(map(escape, header))
    return str(tabulate(rows, heads, style, disable_numparse=True, colalign=align, preserve_whitespace=table.wraps))


def _text_table(table: Table) -> str:
    header = _spanned(table, lambda text, head, width: f"{textwrap.fill(text, width + 2)}\n{head}")
    escape = one_line
    if table.wraps:
        tallest = max(head.count("\n") for head in header)
        header = ["\n" * (tallest - head.count("\n")) + head for head in header]
        rows = tuple((textwrap.fill(one_line(label), table.widths[0] + 8), *cells) for label, *cells in table.rows)
        table, escape = replace(table, rows=rows), lambda text: "\n".join(_lines(text))
    lines = [line.rstrip() for line in _tabulate(table, header, escape, "  ", "simple").split("\n")]
    if table.footer:
        lines.insert(-len(table.footer), next(line for line in lines if line.startswith("--") and not line.strip("- ")))
    title = [_wrap(table.heading)] if table.heading else []
    return "\n".join([*title, *lines, *(_wrap(note, "", "  ") for note in table.notes)])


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
            return _text_table(block)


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
            title = [f"**{escape(block.heading)}**"] if block.heading else []
            header = _spanned(block, lambda text, head, _: f"{text}: {head}")
            return "\n\n".join([*title, _tabulate(block, header, escape, "&emsp;", "pipe"), *map(escape, block.notes)])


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
    "∞": r"$\infty$",
    "\N{THIN SPACE}": r"\,",
    # pdflatex has no Greek outside mathematics.
    **{
        unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}"): f"$\\{name}$"
        for name in _GREEK.split()
    },
    **{
        unicodedata.lookup(f"GREEK CAPITAL LETTER {name.replace('Lambda', 'Lamda')}"): f"$\\{name}$"
        for name in ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega")
    },
}


def _latex_escape(text: str) -> str:
    parts = MARKS.split(unicodedata.normalize("NFC", one_line(text)))
    escaped = "".join(
        rf"\textsuperscript{{{mark_letters(part)}}}" if at % 2 else part.translate(str.maketrans(_LATEX))
        for at, part in enumerate(parts)
    )
    return re.sub(r"-(?=-)", "-{}", escaped)


def _latex_number(text: str) -> str:
    escaped = _latex_escape(text)
    numeric = _NUMERIC.fullmatch(MARKS.sub("", text))
    return re.sub(r"(?<!\\)inf", r"$\\infty$", escaped.replace("-", "$-$")) if numeric else escaped


def _latex_stack(lines: Sequence[str], align: str) -> str:
    joined = r"\\".join(lines)
    return rf"\begin{{tabular}}[{align}]{{@{{}}c@{{}}}}{joined}\end{{tabular}}" if len(lines) > 1 else joined


def _latex_table(table: Table) -> str:
    escape, labels = _latex_escape, table.labels
    folded = table.wraps and any(len(row[0]) + 2 > table.widths[0] for row in table.rows)

    def line(row: Sequence[str], at: int = -1, align: str = "t") -> str:
        write = escape if align == "b" else _latex_number
        numbers = [_latex_stack(list(map(write, c.split("\n") if table.wraps else [c])), align) for c in row[labels:]]
        start = rf"\raggedright\hangindent={1 + (at in table.indented)}em " * (folded and bool(row[0]))
        start += r"\quad " * (at in table.indented)
        return start + " & ".join([*map(escape, row[:labels]), *numbers]) + r" \\"

    spanners, rules, start = [], [], labels
    for text, span in table.spanners:
        lines = textwrap.wrap(one_line(text), sum(table.widths[start : start + span]) + 2, break_long_words=False)
        spanners.append(rf" & \multicolumn{{{span}}}{{c}}{{{_latex_stack(list(map(escape, lines)), 'b')}}}")
        rules.append(rf"\cmidrule(lr){{{start + 1}-{start + span}}}")
        start += span
    size = r"\footnotesize\setlength{\tabcolsep}{3pt}" if table.width > _LATEX_WIDTH else ""
    first = rf"p{{{table.widths[0] * 0.45:.1f}em}}" if folded else "l" * labels
    lines = [
        *([rf"\noindent\textbf{{{escape(table.title)}}}\par\nopagebreak\smallskip"] if table.title else []),
        rf"{{{size}\noindent\begin{{tabular}}{{{first}{'rc'[table.wraps] * (len(table.header) - labels)}}}",
        r"\toprule",
        *(["".join(spanners) + r" \\", "".join(rules)] if spanners else []),
        line(table.header, align="b"),
        r"\midrule",
        *(line(row, at) for at, row in enumerate(table.rows)),
        *([r"\midrule", *map(line, table.footer)] if table.footer else []),
        r"\bottomrule",
        r"\end{tabular}\par}\smallskip",
        *(rf"{{\footnotesize\noindent {escape(note)}\par}}" for note in table.notes),
    ]
    if not table.caption:
        return "\n".join([*lines, r"\medskip"])
    caption = r"\addtocounter{table}{-1}" * table.continued + rf"\caption{{{escape(table.heading)}}}\smallskip"
    return "\n".join([r"\begin{table}[htbp]", caption, *lines, r"\end{table}"])


def _latex(block: Block) -> str:
    escape = _latex_escape
    match block:
        case Heading(text):
            return rf"\paragraph*{{{escape(text)}}}"
        case Paragraph(text):
            return escape(text)
        case Items(items):
            return "\n".join(rf"\noindent\textbf{{{escape(item.label)}}} {escape(item.text)}\par" for item in items)
        case Table():
            return _latex_table(block)


def _html_table(table: Table) -> str:
    def line(row: Sequence[str], at: int = -1, tag: str = "td") -> str:
        first = "left;padding-left:2em" if at in table.indented else "left"
        aligns = [first] * table.labels + ["center" if table.wraps else "right"] * (len(row) - table.labels)
        texts = (html.escape(text).replace("\n", "<br>" if table.wraps else " ") for text in row)
        cells = (f'<{tag} style="text-align:{a}">{text}</{tag}>' for a, text in zip(aligns, texts, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    spanners = "".join(
        f'<th colspan="{span}" style="text-align:center;white-space:normal">{html.escape(text)}</th>'
        for text, span in table.spanners
    )
    return (
        (f'<p class="title"><b>{html.escape(table.title)}</b></p>' if table.title else "")
        + '<div style="overflow-x:auto"><table>'
        + (f"<caption>{html.escape(table.heading)}</caption>" if table.caption else "")
        + f"<thead>{f'<tr><th></th>{spanners}</tr>' if spanners else ''}{line(table.header, tag='th')}</thead>"
        + f"<tbody>{''.join(line(row, at) for at, row in enumerate(table.rows))}</tbody>"
        + (f"<tfoot>{''.join(map(line, table.footer))}</tfoot>" if table.footer else "")
        + "</table></div>"
        + "".join(f'<p class="note"><small>{html.escape(note)}</small></p>' for note in table.notes)
    )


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
        case Table():
            return _html_table(block)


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
