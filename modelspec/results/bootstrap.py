"""A bootstrap's draws, intervals and summaries, and its conversion to arviz."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modelspec.errors import UsageError, warn
from modelspec.inference.bootstrap import Replicates
from modelspec.results.summary import WithCautions

if TYPE_CHECKING:
    from xarray import DataTree


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapResults(WithCautions):
    """The refits of one model on resampled rows. `replicates` holds every block of parameters."""

    replicates: Replicates

    @property
    def draws(self) -> pd.DataFrame:
        """Replicates by regression columns: infinite where unbounded, NaN where there is no estimate."""
        return pd.DataFrame(self.replicates.draws["outcome"]).copy()

    @property
    def status(self) -> pd.Series[str]:
        """For each replicate, "ok" or the reason why not."""
        return self.replicates.status.copy()

    @property
    def seed(self) -> int:
        """The seed that gives these draws, drawn at random if none was given."""
        return self.replicates.seed

    @property
    def bias_corrected(self) -> pd.Series[float]:
        """The regression's estimates less the bootstrap's estimate of their bias."""
        return pd.Series(self.replicates.bias_corrected().loc["outcome"])

    @property
    def kept(self) -> pd.Series[float] | None:
        """The share of replicates that select each (block, term), when the selection was repeated."""
        return None if self.replicates.kept is None else self.replicates.kept.copy()

    def interval(self, level: float = 0.95, kind: str = "percentile") -> pd.DataFrame:
        """Columns lower and upper by regression column; `kind` is "percentile" or "bca". Unbounded draws count."""
        limits = self.replicates.interval(level, kind)
        for reason in self.shortfall(level):
            warn(reason)
        return pd.DataFrame(limits.loc["outcome"])

    def shortfall(self, level: float) -> list[str]:
        """Why there are no limits at this level, if there are none."""
        if self.replicates.reaches(level):
            return []
        return [f"There are too few clusters for a {100 * level:.4g}% bootstrap interval. Use the fit's own interval."]

    def spread(self, level: float = 0.95) -> pd.DataFrame:
        """By (block, term): estimate, the finite draws' mean, the sd and limits from all, and counts of the rest."""
        draws = self.replicates.draws
        finite = draws.where(np.isfinite(draws))
        moments = pd.DataFrame({"mean": finite.mean(), "sd": self.replicates.standard_deviation()})
        limits = self.replicates.interval(level, "percentile")
        table = pd.concat([self.replicates.estimate.rename("estimate"), moments, limits], axis="columns")
        if not self.replicates.reselected:  # a term that a penalty removed was held at 0, which says nothing about it
            table.loc[(draws.fillna(0) == 0).all(), ["mean", "sd", "lower", "upper"]] = np.nan
        return table.assign(unbounded=np.isinf(draws).sum(), lost=draws.isna().sum())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Every parameter in arviz's layout, with percentile intervals. Replicates are independent: no R-hat or ESS."""
        table = self.spread(level)[["mean", "sd", "lower", "upper"]]
        name = f"eti{100 * level:g}"
        table.index = pd.Index([f"{block}[{term}]" for block, term in table.index])
        return table.rename(columns={"lower": f"{name}_lb", "upper": f"{name}_ub"})

    def account(self) -> dict[str, Any]:
        """The number of replicates, the seed, and how many replicates ended in each way."""
        status = self.replicates.status
        outcomes = {str(reason): int(count) for reason, count in status.value_counts().items()}
        return {"replicates": len(status), "seed": int(self.seed), "status": outcomes}

    def faults(self) -> str:
        """How many replicates are not "ok", and why, in a few words; empty if all are."""
        return ", ".join(f"{count:,} {reason}" for reason, count in self.account()["status"].items() if reason != "ok")

    def posterior(self) -> DataTree:
        """`to_arviz()`, even if that holds no parameter."""
        import xarray

        draws = self.replicates.draws.loc[:, np.isfinite(self.replicates.estimate + self.replicates.acceleration)]
        coords = {"chain": [0], "draw": np.arange(len(draws))}
        variables = {
            block: xarray.DataArray(part.to_numpy()[np.newaxis], coords=coords | {f"{block}_term": list(part.columns)})
            for block in draws.columns.unique(0)
            for part in [draws[block]]
        }
        status = xarray.DataArray(self.replicates.status.to_numpy(dtype=object)[np.newaxis], coords=coords)
        flagged = self.cautions.statuses.query("status != 'ok'").to_dict("records")
        attributes = {
            "inference_library": "modelspec",
            "method": "bootstrap",
            "seed": str(self.seed),
            "replicates": len(draws),
            "statuses": ", ".join("{block}[{term}]: {status}".format_map(row) for row in flagged),
            "objections": " ".join(self.cautions.objections),
        }
        groups = {"/": {}, "posterior": variables, "sample_stats": {"status": status}}
        return xarray.DataTree.from_dict(
            {name: xarray.Dataset(each, attrs=attributes) for name, each in groups.items()}
        )

    def to_arviz(self) -> DataTree:
        """Every replicate of the reportable parameters, as one chain in the group `posterior`.

        A draw is ±inf where unbounded and NaN where there is no estimate. `sample_stats` has each one's status.
        """
        tree = self.posterior()
        if not tree["posterior"].data_vars:
            raise UsageError("No parameter is reportable, so there are no draws. See fit.params.")
        return tree
