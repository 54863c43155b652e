# Writes model_matrices.json, R's answers for test_encoding.py. Run in this folder: Rscript model_matrices.R
library(splines)
set.seed(1)
n <- 14
data <- data.frame(
  y = rnorm(n), x = round(runif(n, 1, 5), 2), u = round(rnorm(n), 2), v = round(rnorm(n), 2),
  g = sample(rep_len(c("a", "B", "c"), n)), h = sample(rep_len(c("no", "yes"), n)), k = sample(rep_len(c("p", "q"), n))
)
formulas <- c(
  "1", "x + u - x", "x * u * v", "(x + u + v)^2", "(x + u + v)^3 - x:u", "x:u + v", "-1 + x", "x + 0 + u + 1", "x - 0",
  "x / u", "(x + u) / v", "x / (u + v)", "(x + u):(v + g)", "x * u - u", ". - k", "(. - g - h - k)^2", "x + (u - 1)",
  "g", "0 + g", "0 + g + h", "0 + x + g:x", "0 + x:g + h", "g * h", "0 + g * h", "g:h", "0 + g:h", "g / h", "g / x",
  "g:x", "x + x:g", "x:g + x:h", "g:x + g:h", "g * h * k", "g + g:h:k", "g:h + g:h:k", "g * poly(x, 2)",
  "log(x) + sqrt(x):exp(u) + abs(v)", "I(-x^2 + u/2 * v - 2^-u)", "I(2^u^2)", "I((u > 0) * x)", "I(g == \"a\")",
  "scale(log(x))", "poly(x, 4)", "poly(x, degree = 2, raw = TRUE)", "poly(scale(u), 2):bs(x)", "bs(x, df = 6)",
  "bs(x, 4, degree = 2)", "x + offset(log(x)) + offset(u)",
  "ns(x)", "ns(x, df = 4)", "ns(u, 2):h", "ns(u, knots = c(0.5, -0.25))", "bs(x, knots = 3)",
  "log10(x) + log2(x + u^2) + log1p(x)", "factor(h) * x + factor(u > 0)"
)
answers <- lapply(formulas, function(text) {
  model <- terms(as.formula(paste("y ~", text)), data = data)
  frame <- model.frame(model, data)
  frame[] <- lapply(frame, function(column) {
    if (is.character(column)) factor(column, unique(column)[order(tolower(unique(column)))]) else column
  })
  matrix <- model.matrix(model, frame)
  list(
    formula = jsonlite::unbox(text), assign = attr(matrix, "assign"), matrix = unname(matrix),
    offset = c(model.offset(frame), numeric(0))
  )
})
jsonlite::write_json(list(data = as.list(data), answers = answers), "model_matrices.json", digits = 10)
