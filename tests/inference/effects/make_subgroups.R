# Writes subgroups.json. Run it in this folder: Rscript make_subgroups.R
# The data and the replicate weights are those of ../../oracles/against_r, whose make_api.R credits them.
library(survey)
schools <- read.csv("../../oracles/against_r/api.csv")
factors <- jsonlite::read_json("../../oracles/against_r/api.json", simplifyVector = TRUE)$factors
strat <- subset(schools, sample == "strat")
clus1 <- subset(schools, sample == "clus1")
shares <- c(0.25, 0.5, 0.75)

quantiles <- function(design) unname(svyquantile(~api00, design, shares)$api00)
cases <- list()
add <- function(sample, clauses, design, replicates = NULL) {
  by <- svyby(~api00, ~awards, design, svymean, covmat = TRUE)
  kinds <- svyby(~api00, ~stype, design, svymean)
  cases[[length(cases) + 1]] <<- list(
    sample = sample, clauses = clauses, replicates = replicates,
    awards = unname(cbind(coef(by), SE(by))), stype = unname(cbind(coef(kinds), SE(kinds))),
    difference = unname(unlist(as.data.frame(svycontrast(by, c(-1, 1))))),
    quantiles = quantiles(design),
    grouped = rbind(quantiles(subset(design, awards == "No")), quantiles(subset(design, awards == "Yes")))
  )
}
stratified <- svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = strat)
add("strat", "weights(pw) | strata(stype)", svydesign(~1, strata = ~stype, weights = ~pw, data = strat))
add("strat", "weights(pw) | strata(stype) | fpc(fpc)", stratified)
add("strat", "weights(pw) | strata(stype) | fpc(fpc) | subset(I(meals > 40))", subset(stratified, meals > 40))
add("clus1", "weights(pw) | cluster(dnum) | fpc(fpc)", svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = clus1))
replicated <- function(name, options, ...) {
  weights <- factors[[name]]$factors[factors[[name]]$psu + 1, ] * clus1$pw
  design <- svrepdesign(data = clus1, repweights = weights, weights = ~pw, ...)
  add("clus1", sprintf('weights(pw) | replicates(cols("rw*"), %s)', options), design, name)
}
replicated("jk1", "type=jk1", type = "JK1", scale = 14 / 15)
replicated("fay", "type=fay, rho=0.3", type = "Fay", rho = 0.3)
replicated("sdr", "type=sdr", type = "successive-difference")
jsonlite::write_json(cases, "subgroups.json", auto_unbox = TRUE, digits = 12, null = "null", na = "null")
