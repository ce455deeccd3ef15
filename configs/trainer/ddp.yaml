defaults:
  - default

strategy: ddp
devices: auto # processes on each machine: one a GPU, or a count on CPUs
num_nodes: 1
