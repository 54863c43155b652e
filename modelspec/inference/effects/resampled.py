"""Bootstrap intervals for answers: each replicate's weights are drawn again from the seed, and its θ was kept."""

from dataclasses import replace

import numpy as np
import pandas as pd

from modelspec.inference.bootstrap import Replicates, Resamples
from modelspec.inference.effects.margins import Margins
from modelspec.inference.effects.questions import Question
from modelspec.inference.effects.tables import COLUMNS, values_of


def percentile_table(
    margins: Margins, question: Question, replicates: Replicates, table: pd.DataFrame, level: float
) -> pd.DataFrame:
    """The fit's own `table` of a question, with the draws' standard deviation and percentile limits."""
    assert replicates.points is not None
    estimate, points, count = margins.estimate, iter(replicates.points), len(table)
    resamples = Resamples(estimate.sampling, len(replicates.points), replicates.seed).batched(estimate.estimator)
    cutting, draws = np.random.default_rng([replicates.seed, 0, 2]), []
    for task in resamples.tasks:
        for factors, _ in resamples.batches(task):
            for each, point in zip(factors, points, strict=False):
                replicate = margins.replicate(point, margins.groups.resampled(each, cutting))
                failed = np.isnan(point).any()
                draws.append(np.full(count, np.nan) if failed else values_of(question.statistics, replicate, count))
    # What one row or cluster sets has no standard error, and no resample can show its variance either.
    shown = (table["estimate"].notna() & table["lower"].notna()).to_numpy()
    values = pd.DataFrame(np.where(shown, np.exp(draws) if question.scale == "log" else draws, np.nan))
    found = replace(replicates, draws=values, estimate=table["estimate"].reset_index(drop=True), ranges=None)
    limits = found.interval(level).clip(*{"log": (0, None), "logit": (0, 1)}.get(question.scale, (None, None)))
    result = table[COLUMNS].copy()
    result[["se", "lower", "upper"]] = np.column_stack([found.standard_deviation(), limits])
    result.attrs = {name: table.attrs[name] for name in ("measure", "population", "scale")}
    result.columns.name = "{measure}, over {population}; bootstrap percentiles".format_map(result.attrs)
    return result
