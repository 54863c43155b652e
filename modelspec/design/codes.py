"""Numbers that stand for words: codes for a missing value, and the codes of a labelled scale."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from modelspec import thresholds
from modelspec.design.columns import Column, Floats, Mask
from modelspec.errors import DataError
from modelspec.grammar.mistakes import listing
from modelspec.grammar.printer import show_name, show_number
from modelspec.grammar.tree import Call, Chain, Name, Node, Number, Signed, Text
from modelspec.readers.values import NUMERAL, value_name
from modelspec.spec import Spec, Vocabulary

ValueLabels = Mapping[str, str]  # by the code as text

_CONVENTIONAL = re.compile(r"-[1-9]|[7-9]|-?(9+[5-9]|66+|77+|88+|99+\.9+)|-9\.9+")
_NO_ANSWER = re.compile(
    r"\b(refus|declined|prefer not|(do ?n.?t|do not|does ?n.?t) know|no (answer|response)\b|inapplicable"
    r"|not (applicable|asked|answered|ascertained|stated|known|reported|in universe))"
    r"|^\W*(-?\d+\W+)?(missing( data| value)?|unknown|skipped|n/?a|dk|niu|iap)\W*$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Uses:
    """How a formula uses its columns."""

    numbers: set[str] = field(default_factory=set)  # in arithmetic, as sizes, or under a numeric family
    categories: set[str] = field(default_factory=set)  # as a covariate on its own, or compared with text
    kept: set[str] = field(default_factory=set)  # in a bare I(x), which takes a column as it stands
    singled_out: set[tuple[str, float]] = field(default_factory=set)  # as 999 is in I(x == 999)

    @classmethod
    def of(cls, spec: Spec, vocabulary: Vocabulary) -> Uses:
        """Read them off an expanded spec."""
        uses, models = cls(), (spec.outcome, *spec.submodels)
        uses.numbers.update(name for name in (spec.weights, spec.counts, spec.fpc, spec.outcome.trials) if name)
        for model in models:
            numeric = model.family and vocabulary.support(model.family) not in ("binary", "categorical", "ordinal")
            if (numeric or model.trials) and model.response.column:
                uses.numbers.add(model.response.column)
        factors = {factor for terms in spec.term_lists for factor in terms.factors}
        offsets = {offset for terms in spec.term_lists for offset in terms.offsets}
        uses.numbers.update(offset.column for offset in offsets if offset.column)
        uses.categories.update(factor.column for factor in set(spec.outcome.terms.factors) - offsets if factor.column)
        for factor in factors.union(spec.responses, (model.response for model in models), filter(None, [spec.subset])):
            if not factor.column and not factor.categorized:
                uses._read(factor.expression)
        if spec.outcome.response.column in uses.numbers:
            uses.numbers.update(spec.visit_columns)
        return uses

    def _read(self, node: Node) -> None:
        match node:
            case Chain((Name(name), Text()) | (Text(), Name(name)), ("==" | "!=",)):
                self.categories.add(name)
                return
            case Name(name):
                self.numbers.add(name)
            case Call("I", (Name(name),)):
                self.kept.add(name)
            case Chain((Name(name), Number(value)), ("==" | "!=",)):
                self.singled_out.add((name, value))
            case Chain((Name(name), Signed("-", Number(value))), ("==" | "!=",)):
                self.singled_out.add((name, -value))
        for child in node.arguments if isinstance(node, Call) else node.children:
            self._read(child)

    def taken(self, name: str, column: Column, labels: ValueLabels) -> Column:
        """A labelled scale by its codes, if the formula wants its numbers. Any other column as it is."""
        numbers = by_codes(column, labels) if name in self.numbers else column
        if numbers is not column and name in self.categories:
            raise DataError(
                f"`{name}` is used both by its labels and by its codes. Write C({show_name(name)}) for its categories "
                f"and I({show_name(name)}) for its numbers, and compare it with codes, not labels."
            )
        return numbers

    def refuse_codes(self, name: str, column: Column, counts: Floats, labels: ValueLabels, scale: bool) -> None:
        """Refuse numbers that stand for no answer. Each value has `counts` rows; a `scale` is fully labelled."""
        if not counts.all():
            column, counts = column.take(counts != 0), counts[counts != 0]
        values = column.values
        silent = {
            float(code): label for code, label in labels.items() if NUMERAL.fullmatch(code) and _NO_ANSWER.search(label)
        }
        found = [code for code in sorted(silent) if code in values]
        if scale and found:
            # "Don't know" may be the midpoint. I(x) only asks for a scale's codes, so it excuses no others.
            answers = values[~np.isin(values, found) & ~np.isnan(values)]
            found = [code for code in found if not (answers < code).any() or not (answers > code).any()]
        elif name in self.kept:
            return
        cause = "which the file labels " + listing(repr(silent[code]) for code in found)
        if not found and not scale:
            found = [code for code in far_codes(column, counts) if value_name(code) not in labels]
            cause = "far from its other values, as a code for missing would be"
        if found := [code for code in found if (name, code) not in self.singled_out]:
            codes = [f"{name}={_text(code)}" for code in found]
            keep = (
                f"C({show_name(name)}) keeps it as a level"
                if scale
                else f"a bare I({show_name(name)}) in place of `{name}` keeps it"
            )
            raise DataError(
                f"`{name}` is {' or '.join(map(_text, found))} in {counts @ np.isin(values, found):,.0f} of its rows, "
                f"{cause}. Declare it missing, with missing={codes} in ms.read_table or a model file's [data], or "
                f"with --missing {codes[0]}. If it is a real value, {keep}."
            )


def by_codes(column: Column, labels: ValueLabels) -> Column:
    """Categories as the numbers that they label or spell. A column that has no such numbers is returned as it is."""
    if column.levels is None:
        return column
    codes = {value_name(label): code for code, label in labels.items()}
    numerals = [codes.get(level, level) for level in column.levels]
    if not all(NUMERAL.fullmatch(numerals[int(at)]) for at in column.distinct()):
        return column
    numbers = np.array([float(text) if NUMERAL.fullmatch(text) else np.nan for text in [*numerals, ""]])
    return Column(numbers[np.nan_to_num(column.values, nan=-1).astype(np.intp)])


def far_codes(column: Column, counts: Floats) -> list[float]:
    """The conventional codes (-9, 99, 998, ...) at either end of a column that recur, far from its other values."""
    values, ends = column.values, column.ends
    if not (ends[0] < 0 and _is_conventional(ends[0])) and not (ends[1] > 0 and _is_conventional(ends[1])):
        return []
    present = ~np.isnan(values)
    distinct, rows = np.unique(values[present], return_inverse=True)
    sizes = np.bincount(rows, counts[present])
    # Codes at one end must not widen the range that those at the other are measured against.
    lows, highs = [0, *_runs(distinct[distinct < 0])], [0, *_runs(distinct[distinct > 0][::-1])]
    for low, high in sorted(((low, high) for low in lows for high in highs), key=sum, reverse=True):
        stop = len(distinct) - high
        if low < stop and (low or high):
            data = distinct[low:stop]
            below = not low or (sizes[:low].max() > 1 and _far_below(distinct[low - 1], data))
            if below and (not high or (sizes[stop:].max() > 1 and _far_above(distinct[stop], data, sizes[stop - 1]))):
                return [*distinct[:low].tolist(), *distinct[stop:].tolist()]
    return []


def far_values(column: Column) -> Mask:
    """The few values, if any, that are a great many times the range of all the others away from those."""
    values, (least, greatest) = column.values, column.ends
    none, spaced = np.zeros(len(values), dtype=bool), np.sort(values[:: 1 + len(values) // 32])
    if len(values) < 4 or greatest - least <= thresholds.FAR_RANGES * (
        spaced[-1 - len(spaced) // 4] - spaced[len(spaced) // 4]
    ):
        return none
    few = max(1, int(thresholds.FAR_SHARE * len(values)))
    low, high = np.sort(values)[[few, -1 - few]]
    far = (values < low) | (values > high)
    while (near := far & (np.maximum(values - high, low - values) <= thresholds.FAR_RANGES * (high - low))).any():
        far &= ~near
        low, high = values[~far].min(), values[~far].max()
    return far if len(np.unique(values[~far])) > 2 else none


def _runs(values: Floats) -> range:
    """Each number of leading values that are all conventional."""
    return range(1, 1 + len(list(takewhile(_is_conventional, values))))


def _far_below(code: float, data: Floats) -> bool:
    gap, steps = data[0] - code, np.diff(data)
    if len(data) > 1 and not ((data - code) % gap).any():  # days -7, 0, 14, or contrasts -9, -3, 3, 9
        return False
    if data[0] >= 0 or (
        len(data[data < 0]) < thresholds.NEGATIVE_CODE_GAP and all(map(_is_conventional, data[data < 0]))
    ):
        return bool(gap >= thresholds.NEGATIVE_CODE_GAP and (code < -1 or gap > np.median(steps if len(steps) else 0)))
    return bool(gap >= thresholds.CODE_GAP and code < 1.5 * data[0] and _stands_apart(gap, data))


def _far_above(code: float, data: Floats, last_size: float) -> bool:
    gap = code - data[-1]
    if code < 10:
        scale = (
            len(data) > 1 and (np.diff(data) == 1).all() and data[0] in (0, 1) and last_size >= thresholds.COMMON_END
        )
        return bool(scale and gap >= max(thresholds.CODE_GAP, data[-1] - data[0]))
    prices = (data % 10 >= 9).all()
    return bool(code > 1.5 * data[-1] and not prices and _stands_apart(gap, data))


def _stands_apart(gap: float, data: Floats) -> bool:
    """Whether a gap is wider than the data's range, or over half as wide and far wider than any gap within it."""
    span = data[-1] - data[0]
    return bool(gap > span or (gap > span / 2 and gap > 5 * np.diff(data).max()))


def _is_conventional(value: float) -> bool:
    return bool(np.isfinite(value) and _CONVENTIONAL.fullmatch(_text(value)))


def _text(value: float) -> str:
    """A code, without the digits that single precision adds to -99.9."""
    return f"{value:.7g}" if value % 1 and abs(value) < 1e6 else show_number(float(value))
