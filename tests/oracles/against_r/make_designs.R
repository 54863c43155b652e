# Random survey designs and the answers of R's survey package.
#   Rscript make_designs.R [count] [file]
# The 32 combinations of strata, clusters, weights (some 0), counts and dropped rows come in turn. test_random_designs.py
# reads designs.json, or the file that the variable SURVEY_DESIGNS names.
suppressMessages({library(survey); library(jsonlite)})
given <- commandArgs(trailingOnly = TRUE)
count <- if (length(given) > 0) as.integer(given[1]) else 32
path <- if (length(given) > 1) given[2] else "designs.json"
set.seed(1)

one_design <- function(number) {
  has <- setNames(as.list(bitwAnd(number, 2^(0:4)) > 0), c("strata", "cluster", "weights", "counts", "dropped"))
  psus <- sample(2:6, sample(3:6, 1), replace = TRUE)
  rows <- sample(2:5, sum(psus), replace = TRUE)
  data <- data.frame(s = rep(rep(seq_along(psus), psus), rows), k = rep(seq_along(rows), rows))
  n <- nrow(data)
  # With strata, clusters are numbered within them.
  if (has$strata) data$k <- ave(data$k, data$s, FUN = function(k) k - min(k) + 1)
  data$x <- round(rnorm(n), 1)
  data$y <- round(data$s + data$x + rnorm(n), 1)
  data$b <- rbinom(n, 1, plogis(data$x / 2))
  data[runif(n) < 0.15, c("y", "b")] <- NA
  # Rows leave one by one and by whole clusters, and the first stratum keeps one row or none.
  leaving <- function() runif(n) < 0.15 | (runif(length(rows)) < 0.1)[rep(seq_along(rows), rows)] | (data$s == 1 & 1:n > 1)
  data$w <- if (has$weights) round(runif(n, 1, 9)) * !leaving() else 1
  data$n <- if (has$counts) ifelse(duplicated(data[c("s", "k")]), sample(0:3, n, replace = TRUE), 2) else 1
  if (has$dropped) data$x[leaving()] <- NA

  units <- data[rep(1:n, data$n), ]
  whole <- svydesign(if (has$cluster) ~k else ~1, strata = if (has$strata) ~s, weights = ~w, nest = TRUE, data = units)
  design <- subset(whole, w > 0 & !is.na(x) & !is.na(y))
  if (degf(design) < 3 || nrow(unique(design$variables)) < 20) return(one_design(number))
  fit <- function(formula, family) {
    svyglm(formula, design, family = family, control = glm.control(epsilon = 1e-14, maxit = 100))
  }
  linear <- fit(y ~ x, gaussian())
  logistic <- fit(b ~ x, quasibinomial())
  if (max(abs(coef(logistic))) > 4) return(one_design(number))
  answer <- function(result) list(estimate = I(unname(coef(result))), se = I(as.vector(SE(result))))
  # The difference between the slopes of two fits, as the total of the difference of their influence functions.
  curved <- fit(y ~ x + I(x^2), gaussian())
  influence <- function(fit, x = model.matrix(fit)) {
    (x * residuals(fit, "response")) %*% solve(crossprod(x, x * weights(design)))[, 2]
  }
  gap <- influence(linear) - influence(curved)
  list(
    clauses = I(c("strata(s)", "cluster(k)", "weights(w)", "counts(n)")[unlist(has[1:4])]), data = data,
    units = nrow(units), degrees_of_freedom = degf(design), linear = answer(linear), logistic = answer(logistic),
    mean = answer(svymean(~y, design)), difference_se = as.vector(SE(svytotal(gap, design)))
  )
}

designs <- vapply(seq_len(count), function(number) {
  toJSON(one_design(number), auto_unbox = TRUE, digits = 10, dataframe = "columns", na = "null")
}, "")
writeLines(c("[", paste(designs, collapse = ",\n"), "]"), path)
