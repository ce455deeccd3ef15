defaults:
  - extra_trees
  - _self_

kind: decision_tree
trees: 1
min_samples_leaf: 5
max_features: null
