# @package _global_
defaults:
  - override /loss: predicted_labels

model:
  type: GreedyChain
  classifiers: level # or node, or shared
  order: null # label columns from first to last, counted from 0
  hidden: 32 # units of the shared classifier
