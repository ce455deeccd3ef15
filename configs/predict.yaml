defaults:
  - common
  - _self_
  - reading
  - decoder: null # the model's own
  - trainer: null # ddp shares the rows among several processes
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

model_dir: ???
input: ???
output: ??? # .csv, .tsv, .parquet or .jsonl
probabilities: false # add each label's marginal probability
quantiles: null # add these quantiles of each real target, such as [0.05,0.95]
given: false # true keeps the file's targets and fills its empty cells; positive keeps only its 1s
expected_loss: null # add each row's expected hamming, subset_zero_one, f1, jaccard, ... loss
top_sets: null # add this many of the likeliest label sets, with their probabilities
conformal: false # add the sets of label sets, or the box, of a model trained with conformal=
tags: false # one column of tags instead of a column a label
device: auto

rules: # any of these replaces all the model's rules; see docs/decisions.md
  hierarchy: null
  exclusive: null
  at_least: null
  at_most: null
  exactly: null

hydra:
  help:
    header: Write a saved model's predictions for the rows of a file.
