defaults:
  - common
  - _self_
  - decoder: null # the model's own if it has a fixed shape, else the nearest that has
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

model_dir: ???
output: ??? # .onnx or .pt2
prepared: false # take the preprocessor's output instead of the raw numbers

hydra:
  help:
    header: Write a saved model and a decoder as one graph that runs without mlchain.
