defaults:
  - label_tree
  - _self_

type: ClassTree
