name: local_search
task_loss: jaccard
steps: 100
samples: 512
seed: 0
