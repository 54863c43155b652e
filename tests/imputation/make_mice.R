# Writes mice's answers for test_against_mice.py. Run it in this folder: Rscript make_mice.R
# The data in mice_long.csv are simulated here.
suppressMessages(library(mice))
set.seed(1)
n <- 80
u <- round(rnorm(n), 2)
x <- round(0.5 * u + rnorm(n), 2)
data <- data.frame(y = round(1 + x - u + rnorm(n), 2), x = x, u = u, g = factor(sample(c("a", "b", "c"), n, TRUE)),
                   k = rep(1:20, each = 4))
data$x[runif(n) < 0.3] <- NA
data$g[runif(n) < 0.2] <- NA
imputed <- mice(data, m = 5, method = "pmm", printFlag = FALSE)
write.csv(complete(imputed, "long", include = TRUE), "mice_long.csv", row.names = FALSE, quote = FALSE)

# Each frame's fit by R's survey, whose variance under clusters is ours.
fits <- lapply(complete(imputed, "all"), function(frame) survey::svyglm(y ~ x + u + g, survey::svydesign(~k, weights = ~1, data = frame)))
pooled <- function(dfcom) {
  result <- pool(as.mira(fits), dfcom = dfcom)
  table <- summary(result, conf.int = TRUE)
  list(estimate = table$estimate, se = table$std.error, df = table$df, pvalue = table$p.value,
       lower = table$`2.5 %`, upper = table$`97.5 %`, fmi = result$pooled$fmi, between = result$pooled$b)
}
answers <- list(mice = as.character(packageVersion("mice")), clustered = pooled(19), large = pooled(Inf),
                estimates = lapply(unname(fits), function(fit) unname(coef(fit))),
                covariances = lapply(unname(fits), function(fit) unname(vcov(fit))))
jsonlite::write_json(answers, "mice.json", digits = NA, auto_unbox = TRUE)
