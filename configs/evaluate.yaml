defaults:
  - common
  - _self_
  - reading
  - decoder: null # all that suit the model
  - trainer: null # ddp shares the rows among several processes
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

model_dir: ???
input: ???
output: null # a JSON file for the scores
device: auto

hydra:
  help:
    header: Score a saved model on a labelled file.
