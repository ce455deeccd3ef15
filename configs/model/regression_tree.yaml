type: RegressionForest
kind: decision_tree
trees: 1
min_samples_leaf: auto
max_depth: null
cap: null # pull a target's lone outliers in to this many deviations
