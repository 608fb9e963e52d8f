# Makes the seeded tables in this folder, and R's results for them. The tests need no R.
# It takes about ten minutes.
#
#   apt-get install r-cran-bayesfactor r-cran-car
#   cd tests/analysis/from_r && Rscript make.R
suppressMessages({library(BayesFactor); library(car)})
options(contrasts = c("contr.sum", "contr.poly"), BFprogress = FALSE)

# Factors g to j are between subjects, and a to d within. `sizes` gives each group's subjects.
simulate <- function(name, seed, between, within, sizes, dropped = integer()) {
  set.seed(seed)
  cells <- function(counts) {
    if (is.null(counts)) return(data.frame(row.names = 1))
    expand.grid(Map(paste0, names(counts), lapply(counts, seq_len)))
  }
  groups <- cells(between)
  people <- groups[rep(seq_len(nrow(groups)), rep_len(sizes, nrow(groups))), , drop = FALSE]
  people$id <- factor(paste0("s", seq_len(nrow(people))))
  table <- if (is.null(within)) people else merge(people, cells(within))
  effect <- function(by, sd) rnorm(nlevels(by), 0, sd)[by]
  factors <- names(c(between, within))
  y <- effect(table$id, 0.8) + effect(interaction(table[factors]), 0.4)
  for (factor in factors) y <- y + effect(table[[factor]], 0.5)
  # Noise that grows from cell to cell breaks sphericity.
  spread <- if (is.null(within)) 1 else as.integer(interaction(table[names(within)]))
  table$y <- round(y + rnorm(nrow(table), 0, 0.4 + spread / max(spread)), 2)
  table <- table[setdiff(seq_len(nrow(table)), dropped), ]
  write.csv(table, paste0(name, ".csv"), row.names = FALSE, quote = FALSE)
  list(name = name, table = table, between = names(between), within = names(within))
}

crossed <- function(factors) if (length(factors)) paste(factors, collapse = "*") else "1"
in_order <- function(terms) {
  sapply(strsplit(trimws(terms), ":"), function(parts) {
    paste(intersect(c("g", "h", "i", "j", "a", "b", "c", "d"), parts), collapse = ":")
  })
}

# Importance sampling was up to 10% in error on these tables, and failed on some.
bayes_factors <- function(design) with(design, {
  set.seed(1)
  random <- if (length(within)) c("id", if (length(within) == 2) paste0("id:", within))
  fit <- function(terms) {
    extractBF(logbf = TRUE, lmBF(
      reformulate(c(terms, random), "y"), table, whichRandom = "id",
      method = "simple", iterations = 1e6
    ))
  }
  null <- if (length(random)) fit(NULL) else list(bf = 0, error = 0)
  models <- BayesFactor:::enumerateAnovaModels(reformulate(crossed(c(between, within)), "y"), "withmain", table)
  do.call(rbind, lapply(models, function(model) {
    terms <- in_order(labels(terms(model)))
    found <- fit(terms)
    data.frame(
      table = name, terms = paste(terms, collapse = " + "), log_bf = found$bf - null$bf,
      error = sqrt(found$error^2 + null$error^2)
    )
  }))
})

# aov's sums of squares are of type 1.
by_aov <- function(design) with(design, {
  error <- if (length(within)) sprintf("Error(id/(%s))", crossed(within))
  fit <- summary(aov(reformulate(c(crossed(c(between, within)), error), "y"), table))
  strata <- lapply(if (length(within)) fit else list(fit), `[[`, 1)
  all_errors <- sum(sapply(strata, function(rows) tail(rows$`Sum Sq`, 1)))
  do.call(rbind, lapply(Filter(function(rows) nrow(rows) > 1, strata), function(rows) {
    error <- tail(rows, 1)
    rows <- head(rows, -1)
    data.frame(
      table = name, term = in_order(rownames(rows)), dof1 = rows$Df, dof2 = error$Df,
      F = rows$`F value`, p = rows$`Pr(>F)`,
      partial_eta_squared = rows$`Sum Sq` / (rows$`Sum Sq` + error$`Sum Sq`),
      generalized_eta_squared = rows$`Sum Sq` / (rows$`Sum Sq` + all_errors)
    )
  }))
})

# car has types 2 and 3, and the Greenhouse-Geisser correction for terms with several contrasts.
by_car <- function(design, type) with(design, {
  if (length(within)) {
    people <- unique(table[c(between, "id")])
    people$y <- matrix(table$y, nrow(people))
    fit <- suppressWarnings(summary(multivariate = FALSE, Anova(
      lm(reformulate(crossed(between), "y"), people), type = type,
      idata = unique(table[within]), idesign = reformulate(crossed(within))
    )))
    tests <- unclass(fit$univariate.tests)
    corrected <- fit$pval.adjustments[match(rownames(tests), rownames(fit$pval.adjustments)), 1:2]
  } else {
    tests <- as.matrix(Anova(lm(reformulate(crossed(between), "y"), table), type = type))
    corrected <- matrix(NA, nrow(tests), 2)
  }
  rows <- data.frame(
    table = name, ss_type = type, term = in_order(rownames(tests)), F = tests[, "F value"],
    p = tests[, "Pr(>F)"], epsilon = corrected[, 1], p_greenhouse_geisser = corrected[, 2]
  )
  rows[rows$term != "", ]
})

# Every |t| is under 5, beyond which BayesFactor only approximates one-sided tests.
simple_tests <- function(table) {
  x <- table$y[table$a == "a1"]
  y <- table$y[table$a == "a2"]
  sides <- list("two-sided" = NULL, greater = c(0, Inf), less = c(-Inf, 0))
  do.call(rbind, lapply(names(sides), function(side) {
    interval <- sides[[side]]
    fits <- list(
      one_sample = ttestBF(x, mu = 1, nullInterval = interval),
      paired = ttestBF(x, y, paired = TRUE, nullInterval = interval),
      two_samples = ttestBF(x, y[1:5], nullInterval = interval),
      correlation = correlationBF(x, y, nullInterval = if (length(interval)) sign(interval))
    )
    log_bf <- sapply(fits, function(fit) extractBF(fit, logbf = TRUE)$bf[1])
    data.frame(test = names(fits), alternative = side, log_bf = log_bf)
  }))
}

both <- list(
  simulate("g", 1, c(g = 4), NULL, c(9, 5, 12, 7)),
  simulate("gh", 2, c(g = 2, h = 3), NULL, c(6, 3, 8, 5, 4, 9)),
  simulate("ghi", 3, c(g = 2, h = 2, i = 2), NULL, 5),
  simulate("a", 4, NULL, c(a = 4), 12),
  simulate("ab", 5, NULL, c(a = 2, b = 3), 8),
  simulate("ga", 6, c(g = 3), c(a = 3), c(7, 4, 5)),
  simulate("gha", 7, c(g = 2, h = 2), c(a = 3), c(4, 3, 5, 3)),
  simulate("gab", 8, c(g = 2), c(a = 2, b = 2), c(4, 5))
)
with_gaps <- simulate("ga_gaps", 9, c(g = 2), c(a = 4), c(6, 8), dropped = c(3, 20, 34, 55))
classical <- c(both, list(
  simulate("ghij", 10, c(g = 2, h = 2, i = 2, j = 2), NULL, c(2, 4, 3)),
  simulate("ghia", 11, c(g = 2, h = 2, i = 2), c(a = 3), c(2, 3, 2)),
  simulate("ghab", 12, c(g = 2, h = 2), c(a = 2, b = 3), c(3, 2, 4, 3)),
  simulate("gabc", 13, c(g = 2), c(a = 2, b = 2, c = 3), 3),
  simulate("abcd", 14, NULL, c(a = 2, b = 2, c = 2, d = 3), 4)
))
few <- simulate("ab_few", 15, NULL, c(a = 3, b = 4), 3)

store <- function(parts, name) {
  rows <- do.call(rbind, parts)
  numbers <- sapply(rows, is.numeric)
  rows[numbers] <- signif(rows[numbers], 9)
  write.csv(rows, paste0("results_", name, ".csv"), row.names = FALSE, quote = FALSE, na = "")
}
store(lapply(c(classical, list(few)), by_aov), "aov")
store(c(lapply(classical, by_car, 2), lapply(classical, by_car, 3)), "car")
store(list(simple_tests(both[[4]]$table)), "simple")
store(lapply(c(both, list(with_gaps)), bayes_factors), "bayes")
writeLines(
  c(R.version.string, sapply(c("BayesFactor", "car"), function(name) {
    paste(name, packageDescription(name)$Version)
  })),
  "versions.txt"
)
