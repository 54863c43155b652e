"""Limits on the size of a model. Those on length and nesting are the parser's."""

MAX_TERMS = 1_000
MAX_COLUMNS = 1_000
MAX_LEVELS = 200
MAX_ORDER = 10
MAX_DEGREE = 20
MAX_IMPUTATIONS = 1_000
MAX_FACTOR = 1_000  # characters in one function call
MAX_STEPS = 300_000  # terms formed while a whole formula is multiplied out, repeats included
