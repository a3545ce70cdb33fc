# Times depmixS4 for hmm.py. Arguments: a CSV of rt, correct and bin; restarts; tolerance; iterations; numbers of states.
suppressMessages(library(depmixS4))
arguments <- commandArgs(trailingOnly = TRUE)
trials <- read.csv(arguments[1])
trials$bin <- factor(trials$bin)
trials$correct <- factor(trials$correct)
control <- em.control(tol = as.numeric(arguments[3]), maxit = as.integer(arguments[4]))
jobs <- list(
  binned = list(bin ~ 1, multinomial("identity")),
  Gaussian = list(rt ~ 1, gaussian())
)
set.seed(1)
cat("model,states,seconds,loglik\n")
for (name in names(jobs)) for (states in as.integer(arguments[-(1:4)])) {
  began <- proc.time()
  model <- depmix(list(jobs[[name]][[1]], correct ~ 1), data = trials, nstates = states,
                  family = list(jobs[[name]][[2]], multinomial("identity")))
  logliks <- replicate(if (states > 1) as.integer(arguments[2]) else 1, tryCatch({
    capture.output(fitted <- fit(model, emcontrol = control, verbose = FALSE))
    as.numeric(logLik(fitted))
  }, error = function(e) -Inf))
  cat(name, states, sum((proc.time() - began)[1:2]), format(max(logliks), digits = 12), sep = ",")
  cat("\n")
}
