type: Searn
task_loss: f1
truth_share: 0.25 # how often the path follows the true label instead of the model
rounds: 8
