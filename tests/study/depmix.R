# Fits a two-state Gaussian HMM to each participant of trials.csv, for rs.External to read.
suppressMessages(library(depmixS4))
set.seed(1)
trials <- read.csv("trials.csv")
estimates <- states <- NULL
for (person in split(trials, trials$participant)) {
  model <- depmix(list(rt ~ 1, correct ~ 1), data = person, nstates = 2,
                  family = list(gaussian(), multinomial("identity")))
  capture.output(fitted <- fit(model, verbose = FALSE))
  means <- sapply(1:2, function(state) fitted@response[[state]][[1]]@parameters$coefficients)
  path <- rank(means)[posterior(fitted, type = "viterbi")$state]
  states <- rbind(states, data.frame(person[c("participant", "trial")], fitted_state = path))
  estimates <- rbind(estimates, data.frame(participant = person$participant[1], target = "loglik",
                                           estimate = as.numeric(logLik(fitted))))
}
write.csv(estimates, "estimates.csv")
write.csv(states, "states.csv")
