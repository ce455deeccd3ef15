defaults:
  - common
  - _self_
  - reading
  - decoder: null # all that suit the model
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

model_dir: ???
input: ???
output: null # a JSON file for the scores
device: auto

hydra:
  help:
    header: Score a saved model on a labelled file.
