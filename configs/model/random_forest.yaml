defaults:
  - extra_trees
  - _self_

kind: random_forest
