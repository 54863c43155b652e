# Times gmm::gel on the tilting moments of a gaussian regression on every column, with a logit propensity in the u's.
# Usage: Rscript gel.R DATA.csv plain|gradient. Prints the best time in seconds, then the regression's coefficients.
suppressMessages(library(gmm))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
r <- 1 * !is.na(data$y)
y <- ifelse(r == 1, data$y, 0)
x <- cbind(1, as.matrix(data[names(data) != "y"]))
v <- cbind(1, as.matrix(data[startsWith(names(data), "u")]))
beta <- seq_len(ncol(x))

moments <- function(theta, unused) {
  ratio <- r / plogis(drop(v %*% theta[-beta]))
  cbind(ratio * drop(y - x %*% theta[beta]) * x, (ratio - 1) * x)
}

# By the envelope theorem, with the multipliers that gel keeps from its last evaluation.
envelope <- function(theta, P, l0Env) {
  lambda <- get("l0", envir = l0Env)
  chance <- plogis(drop(v %*% theta[-beta]))
  ratio <- r / chance
  a <- drop(x %*% lambda[beta]); b <- drop(x %*% lambda[-beta])
  inner <- a * drop(y - x %*% theta[beta]) + b
  tilt <- exp(ratio * inner - b) / nrow(x)
  c(crossprod(x, tilt * ratio * a), crossprod(v, tilt * ratio * (1 - chance) * inner))
}

fit <- function() {
  start <- unname(c(coef(lm.fit(x[r == 1, ], y[r == 1])), coef(glm.fit(v, r, family = binomial()))))
  gel(moments, x, start, type = "ET", optfct = "nlminb", gradient = if (arguments[2] == "gradient") envelope)
}

seconds <- Inf
for (attempt in seq_len(if (arguments[2] == "gradient") 5 else 2)) {
  seconds <- min(seconds, system.time(result <- fit())[["elapsed"]])
}
cat(format(c(seconds, coef(result)[beta]), digits = 12), "\n")
