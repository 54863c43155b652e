"""The planned visits of a study."""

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
    def of(cls, labels: tuple[str, ...], at: int) -> "Schedule":
        """The backticks in its columns' names keep them apart from the data's."""
        return cls(labels, tuple(f"`visit {label}`" for label in labels), at)
