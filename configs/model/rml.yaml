# @package _global_
defaults:
  - override /loss: f_hinge

model:
  type: PairwiseScorer
  graph: none
