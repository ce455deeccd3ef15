type: Forest
kind: extra_trees
trees: 200
min_samples_leaf: 1 # or auto
max_features: sqrt
max_depth: null
backoff: 0.01 # the mass left to label sets that no leaf holds
