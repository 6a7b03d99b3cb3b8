# Usage: Rscript soft_impute.R TRIPLES ROWS COLS LAMBDA RANK OBJECTIVE
# Prints the seconds and the threshold of the first softImpute run that reaches OBJECTIVE, and 1 if one did.
suppressMessages(library(softImpute))
arguments <- commandArgs(trailingOnly = TRUE)
triples <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), ncol = 3)
settings <- as.numeric(arguments[-1])
data <- new("Incomplete", Matrix::sparseMatrix(triples[, 1], triples[, 2], x = triples[, 3], dims = settings[1:2]))
for (threshold in c(1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 3e-7, 1e-7)) {
  set.seed(1)
  seconds <- system.time(
    fit <- softImpute(data, rank.max = settings[4], lambda = settings[3], type = "als", thresh = threshold, maxit = 1000)
  )[["elapsed"]]
  residuals <- triples[, 3] - impute(fit, triples[, 1], triples[, 2])
  reached <- (sum(residuals^2) + 2 * settings[3] * sum(fit$d)) / nrow(triples) <= settings[5]
  if (reached) break
}
cat(seconds, threshold, as.integer(reached))
