type: GaussianProcess
kind: laplace # or matern, or rbf
spread: 0.3 # how far the features' log scales may differ, a priori
shared: true # one kernel for all targets; false learns one for each
warp: false # take shifted logarithms of skewed features and targets
detail: true # add a second, narrow kernel with scales of its own
objective: likelihood # or leave_one_out: what the scales are fitted for
cap: null # pull a target's lone outliers in to this many deviations
