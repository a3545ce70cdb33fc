# Prints SimDesign's own CPU time a replication, in seconds: a study's time less its functions', as a median of 3.
suppressMessages(library(SimDesign))
replications <- as.integer(commandArgs(TRUE)[1])
design <- createDesign(n = 10)
if (commandArgs(TRUE)[2] == "drawn") {
  generate <- function(condition, fixed_objects) rnorm(10)
  analyse <- function(condition, dat, fixed_objects) c(mean = mean(dat))
} else {
  one_data_set <- rnorm(10)
  generate <- function(condition, fixed_objects) one_data_set
  analyse <- function(condition, dat, fixed_objects) c(mean = 0)
}
summarise <- function(condition, results, fixed_objects) c(bias = mean(results$mean))
cpu <- function(code) sum(system.time(code)[1:2])
study <- function(count) cpu(runSimulation(design, count, generate, analyse, summarise, save = FALSE,
                                           verbose = FALSE, progress = FALSE))
invisible(study(100))
overhead <- function() {
  bare <- cpu(for (i in seq_len(replications)) analyse(design, generate(design)))
  (study(replications + 100) - study(100) - bare) / replications
}
cat(median(replicate(3, overhead())))
