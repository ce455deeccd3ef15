type: RegressionForest
kind: extra_trees # or random_forest
trees: 100
min_samples_leaf: auto
max_features: 1.0
cap: null # pull a target's lone outliers in to this many deviations
