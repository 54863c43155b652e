"""What each way of handling dropout takes for granted, in words."""

from modelspec.design.visits.record import Record

FREQUENTIST = (
    "The standard errors are frequentist: they show how the estimate varies over repeated trials. Under a reference "
    "strategy they are smaller than those of multiple imputation by Rubin's rules."
)
_AT_RANDOM = (
    "Subjects who left would have gone on like those who stayed and had the same covariates and earlier outcomes "
    "(missing at random)."
)
_STRATEGIES = {
    "jump_to_reference": "lose their own arm's effect at once, and have the means of {arm} (jump to reference)",
    "copy_reference": "go on like subjects of {arm} who had the same outcomes so far (copy reference)",
    "copy_increments": "keep what they had gained, and then change as {arm} does (copy increments in reference)",
}
_MODELS = {
    "normal": "The visits are linear in the covariates and in each other, with one covariance for all subjects.",
    "regression": "Each regression of the outcome on the covariates and earlier visits must be right.",
    "weighting": "Each visit's model of staying must be right.",
}


def assumption(record: Record, model: str) -> str:
    """For the strategy in the record's formula, and a "normal", "regression" or "weighting" model."""
    dropout = record.design.spec.dropout
    if dropout is None or dropout.strategy == "at_random":
        return f"{_AT_RANDOM} {_MODELS[model]}"
    course = _STRATEGIES[dropout.strategy].format(arm=dropout.reference)
    return (
        f"After they leave, subjects {course}. Leaving {dropout.reference}, and missing a visit before a later one, "
        f"are at random. {_MODELS[model]}"
    )
