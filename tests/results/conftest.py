from result_fixtures import close_figures, rich, trial, written  # noqa: F401
