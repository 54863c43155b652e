"""The planned visits of a study."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

MAX_VISITS = 40  # an unstructured covariance then has 820 parameters


@dataclass(frozen=True)
class Schedule:
    """The visits in time order.

    The table's `columns` hold the response at each, and `at` is the position of the one that the regression analyses.
    """

    labels: tuple[str, ...]
    columns: tuple[str, ...]
    at: int

    @classmethod
    def of(cls, labels: tuple[str, ...], at: int) -> Schedule:
        """The backticks in its columns' names keep them apart from the data's."""
        return cls(labels, tuple(f"`visit {label}`" for label in labels), at)


def numbered_order(labels: Sequence[str]) -> list[int] | None:
    """The positions of labels that differ only in one whole number, such as week2 and week10, in its order."""
    parts = [re.fullmatch(r"(.*?)(\d{1,9})(\D*)", label) for label in labels]
    numbers = [int(part[2]) for part in parts if part]
    if len(numbers) < len(labels) or len({(part[1], part[3]) for part in parts if part}) > 1:
        return None
    return sorted(range(len(numbers)), key=numbers.__getitem__)
