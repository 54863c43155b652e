"""The outcome, response and nuisance regressions that the methods share."""
