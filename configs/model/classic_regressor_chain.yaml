# @package _global_
defaults:
  - override /loss: squared

model:
  type: RegressorChain
  components: 1
  order: null # target columns from first to last, counted from 0
