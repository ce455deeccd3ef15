defaults:
  - common
  - reading
  - _self_
  - data: digits
  - encoder: linear
  - loss: logistic
  - decoder: auto
  - model: pcc # after loss and decoder, so that a model can choose its own
  - trainer: default
  - logger: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

data:
  name: null
  folder: null # holds the named data sets, instead of a download
  train: null
  test: null
  labels: null # a Mulan XML file, column names, or a count: n first columns, -n last
  test_fraction: 0.25 # held out when there is no test file

l2: null # summed loss + l2 / 2 * squared weights; null chooses it by validation
label_l2: null # the same for weights between labels; null follows l2 if that is set
focus: null # br and pcc: above 0 spares features that go with the label; null tries 0 and 1 if l2 is null
standardize: true
validation_fraction: 0.2
time_ordered: false # rows run from oldest to newest, so validate and test on the last ones
self_training: 0 # rounds of learning from rows that have no labels
seed: 0

rules: # which label sets are allowed; see docs/decisions.md
  hierarchy: null # {parent: [child, ...]}, or a file of that; null takes the XML of data.labels
  exclusive: null # groups of which at most one applies: [[a, b], [c, d, e]]
  at_least: null
  at_most: null
  exactly: null
calibrate: false # rescale the probabilities on held-out rows
conformal: null # such as 0.9: how often a set of label sets, or a box, is to hold the truth
held_out_fraction: 0.2 # never trained on, if those two or the decoder need such rows

optimizer:
  name: auto # lbfgs for linear models and smooth losses, else adam
  learning_rate: 0.003 # this and the next two are for adam
  batch_size: 128
  patience: 10

output_dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
report: true # write output_dir/report.html
overwrite: false
resume: false
checkpoint_seconds: 30

hydra:
  sweep:
    dir: ${output_dir}
    subdir: .
  help:
    header: Fit a model, save it in output_dir/model, and score every decoder on the test rows.
