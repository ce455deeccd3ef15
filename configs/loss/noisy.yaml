type: NoisyLogistic
dropped: 0.0 # the chance that a true label was not recorded: a number, or a list with one a label
added: 0.0 # the chance that a false label was recorded
