# Writes api.csv and api.json. Run it in this folder: Rscript make_api.R
# api.csv holds columns of `apistrat` and `apiclus1`, the samples of California schools' Academic Performance Index
# that come with Thomas Lumley's survey package. The data are the California Department of Education's, and public.
library(survey)
data(api)
kept <- c("stype", "dnum", "cnum", "api00", "ell", "meals", "awards", "pw", "fpc")
schools <- rbind(cbind(sample = "strat", apistrat[kept]), cbind(sample = "clus1", apiclus1[kept]))
write.csv(schools, "api.csv", row.names = FALSE, quote = FALSE)
schools <- read.csv("api.csv")
strat <- transform(subset(schools, sample == "strat"), fraction = ave(fpc, stype, FUN = length) / fpc)
clus1 <- subset(schools, sample == "clus1")

answer <- function(design) {
  fit <- svyglm(api00 ~ ell + meals, design)
  logit <- svyglm(I(awards == "Yes") ~ ell, design, family = quasibinomial(), control = glm.control(1e-12))
  mean <- svymean(~api00, design)
  both <- function(x) list(estimate = I(unname(coef(x))), se = I(as.vector(SE(x))))
  list(linear = both(fit), logit = both(logit), mean = both(mean), df = degf(design))
}
cases <- list()
add <- function(sample, clauses, design, weights = NULL) {
  cases[[length(cases) + 1]] <<- c(list(sample = sample, clauses = clauses, replicates = weights), answer(design))
  cases[[length(cases) + 1]] <<- c(
    list(sample = sample, clauses = paste(clauses, "| subset(I(meals > 40))"), replicates = weights),
    answer(subset(design, meals > 40))
  )
}

add("strat", "weights(pw) | strata(stype)", svydesign(~1, strata = ~stype, weights = ~pw, data = strat))
add("strat", "weights(pw) | strata(stype) | fpc(fpc)", svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = strat))
add("strat", "strata(stype) | fpc(fraction)", svydesign(~1, strata = ~stype, fpc = ~fraction, data = strat))
add("clus1", "weights(pw) | cluster(dnum) | fpc(fpc)", svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = clus1))
add("clus1", "fpc(fpc)", svydesign(~1, fpc = ~fpc, data = clus1))
# As strata, many counties have one district.
strat$districts <- ave(strat$dnum, strat$cnum, FUN = function(d) length(unique(d)) + d[1] %% 3)
for (rule in c("certainty", "adjust", "average")) {
  options(survey.lonely.psu = rule)
  clauses <- sprintf("weights(pw) | cluster(dnum) | strata(cnum, lonely=%s)", rule)
  add("strat", clauses, svydesign(~dnum, strata = ~cnum, weights = ~pw, data = strat, nest = TRUE))
  add("strat", paste(clauses, "| fpc(districts)"), svydesign(~dnum, strata = ~cnum, weights = ~pw, fpc = ~districts, data = strat, nest = TRUE))
}
options(survey.lonely.psu = "fail")

# Replicates are stored as factors by cluster: `psu` numbers the clusters, and a replicate weight is pw times its factor.
set.seed(1)
strat$psu <- (as.integer(factor(strat$stype)) - 1) * 4 + ave(strat$pw, strat$stype, FUN = seq_along) %% c(4, 4, 2)[factor(strat$stype)]
clus1$psu <- as.integer(factor(clus1$dnum)) - 1
pairs <- transform(clus1, psu = pmin(psu, 13))
halves <- svydesign(~psu, strata = ~I(psu %/% 2), weights = ~pw, data = pairs)
districts <- svydesign(~psu, weights = ~pw, data = clus1)
jkn <- as.svrepdesign(svydesign(~psu, strata = ~stype, weights = ~pw, data = strat), "JKn")
signs <- 2 * hadamard(15) - 1
factors <- list()
replicated <- function(name, sample, data, multipliers, options, ...) {
  first <- match(0:max(data$psu), data$psu)
  factors[[name]] <<- list(psu = data$psu, factors = unname(multipliers[ifelse(is.na(first), 1, first), ]))
  design <- svrepdesign(data = data, repweights = multipliers * data$pw, weights = ~pw, ...)
  add(sample, sprintf('weights(pw) | replicates(cols("rw*"), %s)', options), design, name)
}
of <- function(design) as.matrix(weights(design, "replication"))
replicated("jk1", "clus1", clus1, of(as.svrepdesign(districts, "JK1")), "type=jk1", type = "JK1", scale = 14 / 15)
replicated("jk1", "clus1", clus1, of(as.svrepdesign(districts, "JK1")), "type=jk1, scale=0.9, mse=true", type = "JK1", scale = 0.9, mse = TRUE)
replicated("jkn", "strat", strat, of(jkn), sprintf("type=jkn, rscales=c(%s)", toString(jkn$rscales)), type = "JKn", rscales = jkn$rscales)
replicated("brr", "clus1", pairs, of(as.svrepdesign(halves, "BRR")), "type=brr", type = "BRR")
replicated("fay", "clus1", pairs, of(as.svrepdesign(halves, "Fay", fay.rho = 0.3)), "type=fay, rho=0.3", type = "Fay", rho = 0.3)
replicated("bootstrap", "clus1", clus1, of(as.svrepdesign(districts, "subbootstrap", replicates = 20)), "type=bootstrap", type = "bootstrap")
replicated("sdr", "clus1", clus1, 1 + 2^-1.5 * (signs[clus1$psu + 2, ] - signs[(clus1$psu + 1) %% 15 + 2, ]), "type=sdr", type = "successive-difference")

curved <- glm(awards == "Yes" ~ splines::ns(meals, 4) + log1p(ell) + factor(stype), binomial, clus1, control = glm.control(1e-12))
beyond <- data.frame(meals = c(-20, 50, 130), ell = 10, stype = "E")
splines <- list(estimate = unname(coef(curved)), se = unname(sqrt(diag(vcov(curved)))), beyond = unname(predict(curved, beyond, type = "response")))

extra <- list(fraction = strat$fraction, districts = strat$districts)
jsonlite::write_json(list(cases = cases, factors = factors, strat = extra, splines = splines), "api.json", auto_unbox = TRUE, digits = 12, null = "null")
