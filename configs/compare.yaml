defaults:
  - common
  - reading
  - _self_
  - data: digits
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

data:
  name: null
  folder: null
  train: null # the rows to cross-validate on
  test: null # refused: keep it for the final score
  labels: null

models: [br, pcc] # names, or settings of train: {model:pcc,encoder:mlp,encoder.hidden:64,name:deep}
shared: null # settings of train for all of them: {l2:1,trainer:cpu}
baselines: [linear, extra_trees] # from scikit-learn
decoders: null # by default, all that suit each model
metrics: null # those in the text and the plot; the CSV files have all
folds: 5
seeds: [0] # each draws new folds and initial weights
time_ordered: false # rows run from oldest to newest, so each fold learns from earlier rows only

output_dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
overwrite: false
resume: false

hydra:
  help:
    header: Cross-validate models on the same folds. The first is the reference for the others.
