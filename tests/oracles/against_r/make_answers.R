# Simulates the two data sets in this folder and stores what R's gmm and survey packages make of them.
# Run it from this folder: Rscript make_answers.R (Debian: r-cran-gmm r-cran-survey r-cran-jsonlite).
suppressMessages({library(gmm); library(survey); library(jsonlite)})
set.seed(1)

stored <- function(frame, name) {
  write.csv(round(frame, 6), name, row.names = FALSE, na = "")
  read.csv(name)
}
standardized <- function(x) (x - mean(x, na.rm = TRUE)) / sqrt(mean((x - mean(x, na.rm = TRUE))^2, na.rm = TRUE))

# The moments of `y ~ u1 + u2 + z | propensity(<propensity>) | calibrate(<calibration>)`, one row each.
moments_of <- function(propensity, calibration, mean = identity) function(theta, d) {
  d <- as.data.frame(d)
  x <- model.matrix(~ u1 + u2 + z, d)
  ratio <- d$r / plogis(drop(model.matrix(propensity, d) %*% theta[-(1:4)]))
  cbind(ratio * (d$y - mean(drop(x %*% theta[1:4]))) * x, (ratio - 1) * model.matrix(calibration, d))
}
filled <- function(d, y = d$y) data.frame(y = ifelse(is.na(y), 0, y), r = 1 * !is.na(y), d[c("u1", "u2", "z")])

# Independent rows, standardized because two-step GMM's first step depends on the units.
n <- 400
z <- rnorm(n); u1 <- 0.5 * z + rnorm(n); u2 <- rnorm(n)
y <- 1 + 0.6 * u1 + 0.5 * z + rnorm(n)
y[runif(n) > plogis(1 + 0.8 * u1)] <- NA
plain <- stored(as.data.frame(lapply(data.frame(y, u1, u2, z), standardized)), "independent.csv")
g <- moments_of(~ u1, ~ u1 + u2 + z)
x <- as.matrix(filled(plain))
start <- unname(c(coef(lm(y ~ u1 + u2 + z, plain)), coef(glm(!is.na(y) ~ u1, binomial, plain))))
tight <- list(rel.tol = 1e-13, x.tol = 1e-12)
by_gel <- function(type) {
  fit <- gel(g, x, start, type = type, optfct = "nlminb", control = tight)
  list(estimate = unname(coef(fit)), statistic = 2 * n * if (type == "ET") -log1p(-fit$objective) else fit$objective)
}
two_step <- gmm(g, x, start, type = "twoStep", vcov = "iid", optfct = "nlminb", control = tight)
moment_fits <- list(
  et = by_gel("ET"),
  el = by_gel("EL"),
  gmm = list(
    estimate = unname(coef(two_step)),
    statistic = as.numeric(specTest(two_step)$test[1]),
    se_model = unname(sqrt(diag(vcov(two_step))))
  )
)

# Clusters of unequal size, numbered afresh in each stratum. One of them has no observed outcome.
n <- 500
stratum <- sample(3, n, TRUE, c(0.5, 0.3, 0.2)); cluster <- sample(10, n, TRUE, 3:12)
unit <- 10 * (stratum - 1) + cluster
z <- rnorm(n) + 0.5 * rnorm(30)[unit]; u1 <- 0.5 * z + rnorm(n); u2 <- rbinom(n, 1, 0.4)
y <- 0.5 * u1 - 0.4 * u2 + z + rnorm(n) + 0.5 * rnorm(30)[unit]
y[runif(n) > plogis(1 + 0.5 * y + 0.3 * u1) | unit == 1] <- NA
w <- round(exp(0.5 * rnorm(n) + 0.3 * stratum), 2)
survey <- stored(data.frame(y, high = 1 * (y > 0), u1, u2, z, w, cluster, stratum), "survey.csv")

designs <- list(
  "weights(w)" = svydesign(~1, weights = ~w, data = survey),
  "cluster(cluster)" = svydesign(~cluster, weights = rep(1, n), data = survey),
  "weights(w) | strata(stratum)" = svydesign(~1, strata = ~stratum, weights = ~w, data = survey),
  "weights(w) | cluster(cluster) | strata(stratum)" =
    svydesign(~cluster, strata = ~stratum, weights = ~w, nest = TRUE, data = survey)
)
by_svyglm <- function(formula, family, design) {
  fit <- svyglm(formula, design, family = family, control = glm.control(epsilon = 1e-13))
  list(estimate = unname(coef(fit)), se = unname(SE(fit)))
}
# With as many moments as parameters, tilting solves the weighted moments, and survey gives the variance of their total.
by_svytotal <- function(design) {
  g <- moments_of(~ y + u1 + u2, ~ u1 + u2 + z)
  total <- function(theta) colSums(weights(design) * g(theta, filled(survey)))
  jacobian <- function(theta) apply(1e-6 * diag(8), 2, function(h) (total(theta + h) - total(theta - h)) / 2e-6)
  theta <- c(0, 0.5, -0.4, 1, 1, 0.5, 0.3, 0)
  for (step in 1:30) theta <- theta - solve(jacobian(theta), total(theta))
  stopifnot(max(abs(total(theta))) < 1e-8)
  influence <- g(theta, filled(survey)) %*% t(solve(jacobian(theta)))
  list(estimate = theta[1:4], se = unname(SE(svytotal(influence, design)))[1:4])
}
survey_fits <- lapply(designs, function(design) list(
  degrees_of_freedom = degf(subset(design, !is.na(y))),
  fits = list(
    "y ~ u1 + u2 + z" = by_svyglm(y ~ u1 + u2 + z, gaussian(), design),
    "high ~ u1 + u2 + z" = by_svyglm(high ~ u1 + u2 + z, quasibinomial(), design),
    "y ~ u1 + u2 + z | shadow(z) | propensity(y + u1 + u2)" = by_svytotal(design)
  )
))

versions <- lapply(c(gmm = "gmm", survey = "survey"), function(name) as.character(packageVersion(name)))
answers <- list(versions = versions, moments = moment_fits, survey = survey_fits)
write_json(answers, "answers.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
