name: abstain
cost: 0.2
per: label # or row
task_loss: subset_zero_one # what a wrong row costs
samples: 512
seed: 0
