# Writes mice's data set brandsma to the given path, and prints mice's pooled estimates for it as CSV.
# It needs the packages mice and nnet.
# The outcome is imputed too, and the regression is then fitted to the pupils who have it.
suppressMessages(library(mice))
data <- brandsma[c("lpo", "lpr", "iqv", "iqp", "sex", "ses", "min", "rpg", "ssi", "den")]
write.csv(data, commandArgs(TRUE)[1], row.names = FALSE)
data[c("sex", "den")] <- lapply(data[c("sex", "den")], factor)
imputed <- mice(data, m = 20, seed = 1, printFlag = FALSE)
fits <- lapply(complete(imputed, "all"), function(frame)
  lm(lpo ~ lpr + iqv + iqp + sex + ses + min + rpg + ssi + den, frame[!is.na(data$lpo), ]))
write.csv(summary(pool(fits))[c("term", "estimate", "std.error")], stdout(), row.names = FALSE)
