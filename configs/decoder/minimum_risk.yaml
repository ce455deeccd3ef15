name: minimum_risk
task_loss: jaccard
steps: 100 # flips of one label that polish the answer past 12 labels
samples: 512
seed: 0
