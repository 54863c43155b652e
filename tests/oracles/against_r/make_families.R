# Writes families.csv, which is simulated, and families.json. Run it in this folder: Rscript make_families.R
library(MASS)
set.seed(7)
n <- 400
d <- data.frame(x = round(rnorm(n, 50, 10), 1), g = sample(c("a", "b", "c"), n, TRUE), m = sample(1:12, n, TRUE),
                w = sample(1:4, n, TRUE), o = round(runif(n), 2))
eta <- (d$x - 50) / 10 + (d$g == "b") - 0.5 * (d$g == "c")
seen <- runif(n) < plogis(1 + (d$x - 50) / 10)
d$grade <- ifelse(seen, findInterval(eta + rlogis(n), c(-1.5, 0, 0.2, 2)) + 1, NA)
d$hits <- ifelse(seen, rbinom(n, d$m, plogis(eta / 2 - 1.5)), NA)
d$ill <- ifelse(seen, rbinom(n, 1, exp(eta / 4 - 1.5)), NA)
write.csv(d, "families.csv", row.names = FALSE, quote = FALSE)

cases <- list()
add <- function(formula, fit, coef = stats::coef(fit), se = TRUE) {
  cases[[formula]] <<- list(coef = unname(coef), se = if (se) unname(sqrt(diag(vcov(fit)))), loglik = c(logLik(fit)))
}
# polr differences its gradient for the Hessian, in steps that suit a column near 0 with a spread near 1.
d$u <- (d$x - 50) / 10
tight <- list(reltol = 1e-15, maxit = 1000)
ordered <- function(formula, fit) add(formula, fit, c(coef(fit), fit$zeta))
for (link in c("logit", "probit", "cloglog")) {
  fit <- polr(factor(grade) ~ u + g, d, method = sub("logit", "logistic", link), Hess = TRUE, control = tight)
  ordered(sprintf("grade ~ I((x - 50) / 10) + g | family(ordinal, link=%s)", link), fit)
}
ordered("grade ~ I(x / 10 - 4) + offset(o) | family(ordinal) | counts(w)",
        polr(factor(grade) ~ I(u + 1) + offset(o), d, weights = w, Hess = TRUE, control = tight))

# Under a link that is not canonical, glm's errors come from the expected information and ours from the observed.
exact <- glm.control(1e-14, 500)
for (link in c("logit", "probit", "cloglog", "log")) {
  fit <- glm(cbind(hits, m - hits) ~ x + g, binomial(link), d, start = c(-1.5, 0, 0, 0), control = exact)
  add(sprintf("hits ~ x + g | family(binomial, link=%s) | trials(m)", link), fit, se = link == "logit")
}
add("ill ~ x + g | family(binomial, link=log)", glm(ill ~ x + g, binomial("log"), d, start = c(-1.5, 0, 0, 0), control = exact), se = FALSE)
add("ill ~ g | family(binomial, link=log)", glm(ill ~ g, binomial("log"), d, control = exact))
jsonlite::write_json(cases, "families.json", auto_unbox = TRUE, digits = 12, null = "null")
