# Simulates three_arms.csv, a trial with gaps and subjects with no visit, and stores the answers of nlme::gls for the
# mixed model for repeated measures in gls.json. Run it in this folder: Rscript make_gls.R
library(nlme)
set.seed(13)
n <- 150
weeks <- c(1, 2, 4, 10)
arm <- rep(c("control", "high", "low"), length.out = n)
baseline <- round(rnorm(n, 20, 3), 1)
spread <- c(2, 3, 3.5, 5)
errors <- matrix(rnorm(4 * n), n) %*% chol((0.3 + 0.7 * 0.6^abs(outer(1:4, 1:4, "-"))) * outer(spread, spread))
y <- round(0.8 * baseline + outer(c(control = 0, high = -4, low = -2)[arm], weeks / 10) + errors, 2)
leaves <- matrix(runif(4 * n), n) < plogis(-2.2 + 0.3 * (cbind(14, y[, -4]) - 16))
y[t(apply(leaves, 1, cumsum)) > 0 | matrix(runif(4 * n), n) < 0.12] <- NA
long <- data.frame(id = rep(1:n, 4), week = rep(weeks, each = n), arm = arm, baseline = baseline, y = c(y))
long <- long[order(long$id, long$week), ]
write.csv(long, "three_arms.csv", row.names = FALSE, na = "", quote = FALSE)

long$visit <- factor(long$week)
long$position <- as.integer(long$visit)
fit <- gls(
  y ~ 0 + visit + visit:arm + visit:baseline, na.omit(long), method = "ML",
  correlation = corSymm(form = ~ position | id), weights = varIdent(form = ~ 1 | visit),
  control = glsControl(opt = "optim", msTol = 1e-14, tolerance = 1e-12, msMaxIter = 1000)
)
answers <- lapply(paste0("visit", weeks), function(visit) {
  unname(coef(fit)[paste0(visit, c("", ":armhigh", ":armlow", ":baseline"))])
})
jsonlite::write_json(setNames(answers, weeks), "gls.json", digits = 8, pretty = TRUE)
