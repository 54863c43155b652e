"""Every error and warning that modelspec raises."""


class ModelspecError(Exception):
    """The root of every error. Its message names the cause and what to try."""


class FormulaError(ModelspecError):
    """The formula cannot be read, or asks for something that has no meaning."""


class DataError(ModelspecError):
    """The data cannot be read, or does not suit the formula."""


class FitError(ModelspecError):
    """The model has no estimate on this data, or the solver could not reach it."""


class UsageError(ModelspecError, ValueError):
    """An argument is wrong, or does not apply to this fit."""


class ModelspecWarning(UserWarning):
    """The root of every warning."""
