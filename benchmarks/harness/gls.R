# Prints the least time of a repeated-measures fit to the antidepressant trial, and its coefficients at the last visit.
library(nlme)
d <- read.csv(commandArgs(TRUE)[1])
d$position <- as.integer(factor(d$VISIT))
d$visit <- relevel(factor(d$VISIT), as.character(max(d$VISIT)))
d$drug <- as.numeric(d$THERAPY != "PLACEBO")
fitted <- function() gls(
  CHANGE ~ visit * (drug + BASVAL), d, method = "ML",
  correlation = corSymm(form = ~ position | PATIENT), weights = varIdent(form = ~ 1 | visit)
)
cat(min(replicate(5, system.time(fitted())[["elapsed"]])), coef(fitted())[c("(Intercept)", "drug", "BASVAL")])
