# @package _global_
defaults:
  - override /loss: f_hinge

model:
  type: PairwiseScorer
  graph: full # full, sequence, tree (Chow-Liu), none, or pairs of label columns counted from 0
  attractive: true
  never_empty: null # predict at least one label; null: if every training row has one
