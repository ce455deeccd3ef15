# @package _global_
defaults:
  - override /loss: searn

model:
  type: GreedyChain
  classifiers: level # or node, or shared
  order: null # label columns from first to last, counted from 0
  hidden: 32 # units of the shared classifier
