defaults:
  - pcc
  - _self_

memory: 2
