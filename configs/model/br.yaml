# @package _global_
defaults:
  - override /decoder: marginal_mode

model:
  type: BinaryRelevance
