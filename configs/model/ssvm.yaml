# @package _global_
defaults:
  - override /loss: hinge

model:
  type: PairwiseScorer
  graph: full # full, sequence, tree (Chow-Liu), none, or pairs of label columns counted from 0
  attractive: false # no negative pair weights, so that graph cuts predict exactly
