"""The regression's prediction for each row of a table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from modelspec.design import Table
from modelspec.errors import require_choice
from modelspec.inference.effects.margins import Margins
from modelspec.inference.effects.scales import mean_measure
from modelspec.inference.effects.tables import COLUMNS, Headed, on_scale, scaled_errors, shown_shares


def _wald(
    margins: Margins, table: Table, level: float, scale: str, function: Callable[..., Any], others: tuple[int, ...] = ()
) -> pd.DataFrame:
    """For a function of each row's predictor and of the coefficients `others`, which also gives its derivatives."""
    estimate, (predictor, matrix) = margins.estimate, margins.predictor(table)
    values, slope, *slopes = function(predictor, *margins.values[list(others)])
    gradients = np.zeros((len(matrix), len(margins.values)))
    gradients[:, margins.regression_rows] = matrix * np.reshape(slope, (-1, 1))
    for row, each in zip(others, slopes, strict=True):
        gradients[:, row] = each
    errors = scaled_errors(estimate.errors(gradients @ estimate.jacobian) ** 2, shown_shares(estimate, gradients))
    shown = np.where(estimate.determined(gradients), 1.0, np.nan)
    return on_scale(scale, values * shown, errors * shown, level, estimate.sampling.degrees_of_freedom)[COLUMNS]


def predict(
    margins: Margins, table: Table, level: float, scale: str, rows: Any, index: pd.Index | None
) -> pd.DataFrame:
    """For some `rows` of the table, under `index`. An ordinal outcome has the chance of each category of each row.

    A mean's interval is Wald's on the link's scale, so it respects the mean's range.
    """
    require_choice(scale, "scale", ("response", "link"))
    measure, link, targets = mean_measure(margins.design), margins.link.name, margins.targets
    outcome, ordinal = margins.design.spec.outcome.response.label, len(targets) > 1
    if scale == "response" and ordinal:
        parts = [_wald(margins, table, level, "logit", each.expected, each.others).iloc[rows] for _, each in targets]
        index = pd.RangeIndex(len(parts[0])) if index is None else index.to_flat_index()
        index = pd.MultiIndex.from_product([index, [label for (label,), _ in targets]], names=[index.name, outcome])
        frame = pd.DataFrame(np.stack(parts, axis=1).reshape(-1, len(COLUMNS)), index, COLUMNS)
        frame.attrs["scale"] = "logit"
    else:
        frame = _wald(margins, table, level, "identity", lambda predictor: (predictor, 1.0)).iloc[rows]
        frame = frame if index is None else frame.set_axis(index)
        if scale == "response":
            mean = targets[0][1].expected
            (centre, slope), ends = mean(frame["estimate"].to_numpy()), mean(frame[["lower", "upper"]].to_numpy().T)[0]
            frame = frame.assign(estimate=centre, se=frame["se"] * np.abs(slope), lower=ends.min(0), upper=ends.max(0))
        elif ordinal:
            measure = f"linear predictor of {outcome}, on the {link} scale"
        elif link != "identity":
            measure = f"{link} of the {measure}"
    headed = Headed(frame).rename_axis(columns=measure)
    headed.attrs = {**frame.attrs, "measure": measure}
    return headed
