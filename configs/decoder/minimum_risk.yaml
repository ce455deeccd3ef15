name: minimum_risk
task_loss: jaccard
samples: 512
seed: 0
