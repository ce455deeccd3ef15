# @package _global_
defaults:
  - override /loss: tournament

model:
  type: GreedyChain
  classifiers: auto # node, level or shared; auto is node up to 6 labels, then level
  order: null # label columns from first to last, counted from 0
  hidden: 32 # units of the shared classifier
