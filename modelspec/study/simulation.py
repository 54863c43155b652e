"""The result of a simulation study, and its performance measures with their Monte Carlo errors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

ESTIMATE_COLUMNS = ["estimate", "se", "lower", "upper"]
_MEASURES = ["reported", "bias", "sd", "se", "rmse", "coverage", "length", "selected"]
_SELECTION_MEASURES = ["exact", "extra", "missed", "true_zeros", "false_zeros"]


@dataclass(frozen=True)
class _Figure:
    value: float
    error: float


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Every estimate and failure of a study. Each table has a `_mcse` column, its Monte Carlo error, by each figure.

    `estimates` has a row for each model, sample and parameter. `fits` has one for each model and sample, with its
    `status` ("ok" or the error) and whether it `warned`.
    """

    estimates: pd.DataFrame
    fits: pd.DataFrame
    truth: Mapping[tuple[str, str], float]
    seed: int

    @property
    def samples(self) -> int:
        """The number of samples drawn."""
        return int(self.fits["sample"].nunique())

    def summary(self) -> pd.DataFrame:
        """Measure each (model, block, term) over the samples that reported it; `reported` is their share."""
        return _tabulate(self._judged(), ["model", "block", "term"], _MEASURES, self._performance)

    def selection(self) -> pd.DataFrame:
        """Measure how well each (model, block) finds the true zeros. A failed fit is never `exact`."""
        slopes = self._judged().query("term != 'Intercept'")
        return _tabulate(slopes, ["model", "block"], _SELECTION_MEASURES, self._recovery)

    def failures(self) -> pd.DataFrame:
        """Give each model's shares of fits that `failed` and that `warned`."""
        return _tabulate(
            self.fits,
            ["model"],
            ["failed", "warned"],
            lambda fits: [_mean(fits["status"] != "ok"), _mean(fits["warned"])],
        )

    def __repr__(self) -> str:
        """Show the tables, each figure with its Monte Carlo error in brackets."""
        tables = [self.summary(), self.failures()]
        if (self.estimates["estimate"] == 0).any():
            tables.append(self.selection())
        else:
            tables[0] = tables[0].drop(columns=["selected", "selected_mcse"])
        title = f"{self.samples} samples, seed {self.seed}. Monte Carlo errors are in brackets."
        return "\n\n".join([title, *(_text(table) for table in tables if len(table))])

    def _judged(self) -> pd.DataFrame:
        truth = pd.DataFrame([(*key, value) for key, value in self.truth.items()], columns=["block", "term", "truth"])
        return self.estimates.merge(truth, on=["block", "term"])

    def _performance(self, rows: pd.DataFrame) -> list[_Figure]:
        rows = rows[np.isfinite(rows["estimate"])]
        error = rows["estimate"] - rows["truth"]
        zeroed = rows["estimate"] == 0
        # A coefficient that a penalty removed claims to be zero, so it covers a true zero and nothing else.
        claims = rows[["lower", "upper"]].mask(zeroed & rows["lower"].isna(), 0.0, axis="index")
        covered = rows["truth"].between(claims["lower"], claims["upper"])[claims["lower"].notna()]
        return [
            self._share(len(rows)),
            _mean(error),
            _root(_mean((error - error.mean()) ** 2 * len(rows) / max(len(rows) - 1, 1))),
            _mean(rows["se"]),
            _root(_mean(error**2)),
            _mean(covered if rows["lower"].notna().any() else covered.iloc[:0]),
            _mean(rows["upper"] - rows["lower"]),
            _mean(~zeroed),
        ]

    def _recovery(self, rows: pd.DataFrame) -> list[_Figure]:
        inert, zeroed = rows["truth"] == 0, rows["estimate"] == 0
        kinds = pd.DataFrame({"true": inert & zeroed, "false": ~inert & zeroed, "extra": inert & ~zeroed})
        counts = kinds.groupby(rows["sample"]).sum()
        extra, missed = counts["extra"] > 0, counts["false"] > 0
        shares = [self._share(int(flags.sum())) for flags in (~extra & ~missed, extra, missed)]
        return [*shares, _mean(counts["true"]), _mean(counts["false"])]

    def _share(self, count: int) -> _Figure:
        return _mean(pd.Series(np.arange(self.samples) < count))


def _mean(values: pd.Series) -> _Figure:
    present = values.dropna().to_numpy(dtype=np.float64)
    if len(present) < 2:
        return _Figure(float(present[0]) if len(present) else np.nan, np.nan)
    with np.errstate(invalid="ignore"):  # an interval may be infinitely long
        return _Figure(float(present.mean()), float(present.std(ddof=1) / np.sqrt(len(present))))


def _root(square: _Figure) -> _Figure:
    """Take a square root by the delta method, which assumes nothing about the shape of the estimates."""
    root = float(np.sqrt(square.value))
    return _Figure(root, square.error / (2 * root) if root > 0 else square.error)


def _tabulate(
    rows: pd.DataFrame, keys: list[str], names: Sequence[str], measure: Callable[[pd.DataFrame], list[_Figure]]
) -> pd.DataFrame:
    records = [
        (*key, *(number for figure in measure(group) for number in (figure.value, figure.error)))
        for key, group in rows.groupby(keys, sort=False)
    ]
    columns = [column for name in names for column in (name, f"{name}_mcse")]
    return pd.DataFrame(records, columns=[*keys, *columns]).set_index(keys)


def _text(table: pd.DataFrame) -> str:
    cells = {
        name: [
            "" if np.isnan(value) else f"{value:.3f} ({error:.3f})"
            for value, error in zip(table[name], table[f"{name}_mcse"], strict=True)
        ]
        for name in table.columns[::2]
    }
    return pd.DataFrame(cells, index=table.index).to_string()
