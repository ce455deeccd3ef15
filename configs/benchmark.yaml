defaults:
  - common
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

suite: joint_mode # a name, a list of names, or null for all; see docs/performance.md
data:
  folder: null # holds the named data sets, instead of a download
  only: null # a data set or a list of them
rows: null # instead of each suite's own numbers of rows
models: null # for suite=interfaces: a model or a list of them, or null for all
interfaces: null # likewise, of module, estimator and command
turns: 3
device: cpu
output: null # a JSON file for the results

hydra:
  help:
    header: Check mlchain's answers, then time it against its peers.
