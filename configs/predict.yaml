defaults:
  - common
  - _self_
  - reading
  - decoder: null # the model's own
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

model_dir: ???
input: ???
output: ??? # .csv, .tsv, .parquet or .jsonl
probabilities: false # add each label's marginal probability
quantiles: null # add these quantiles of each real target, such as [0.05,0.95]
given: false # keep the targets that the file holds, and predict the others given them
tags: false # one column of tags instead of a column a label
device: auto

hydra:
  help:
    header: Write a saved model's predictions for the rows of a file.
