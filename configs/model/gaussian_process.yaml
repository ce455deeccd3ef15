type: GaussianProcess
kind: laplace # or matern, or rbf
spread: 0.3 # how far the features' log scales may differ, a priori
shared: true # one kernel for all targets; false learns one for each
warp: false # take shifted logarithms of skewed features and targets
