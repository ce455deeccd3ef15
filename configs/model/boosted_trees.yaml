type: BoostedTrees
trees: 300 # for each target, at most
learning_rate: null # null is 12 / trees, and at most 0.5
max_depth: 4
min_samples_leaf: 3
subsample: 0.6 # the share of rows that a tree sees
max_features: 0.25 # the share of features that a split tries
cap: null # pull a target's lone outliers in to this many deviations
