# Stores R's inverse-probability weighted and augmented fits of the survey data in tests/oracles/against_r.
# Run it from this folder: Rscript make_answers.R (Debian: r-cran-survey r-cran-jsonlite).
suppressMessages({library(survey); library(jsonlite)})
d <- read.csv("../../oracles/against_r/survey.csv")
tight <- glm.control(epsilon = 1e-13, maxit = 100)
weighted <- function(formula, rows, weights, family) {
  svyglm(formula, svydesign(~1, weights = weights, data = rows), family = family, control = tight)
}

answers <- function(outcome, family, link) {
  d$outcome <- d[[outcome]]
  d$r <- !is.na(d$outcome)
  chance <- fitted(weighted(r ~ u1 * z, d, d$w, quasibinomial(link)))
  seen <- d[d$r, ]
  ipw <- weighted(outcome ~ u1 + u2, seen, (d$w / chance)[d$r], family)
  # The augmented fit is the regression of m + r (y - m) / chance, which may leave the outcome's range.
  m <- as.vector(predict(weighted(outcome ~ u1 * z + u2, seen, seen$w, family), d, type = "response"))
  pseudo <- ifelse(d$r, m + (d$outcome - m) / chance, m)
  x <- model.matrix(~ u1 + u2, d)
  beta <- coef(ipw)
  for (step in 1:30) {
    eta <- drop(x %*% beta)
    beta <- beta + drop(solve(crossprod(x, d$w * family$mu.eta(eta) * x), crossprod(x, d$w * (pseudo - family$linkinv(eta)))))
  }
  list(ipw = unname(coef(ipw)), aipw = unname(beta))
}
found <- list(y = answers("y", gaussian(), "logit"), high = answers("high", quasibinomial(), "probit"))
write_json(found, "answers.json", digits = 12, pretty = TRUE)
