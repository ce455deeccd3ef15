# @package _global_
defaults:
  - override /loss: f_hinge

model:
  type: PairwiseScorer
  graph: none
  never_empty: null # predict at least one label; null: if every training row has one
