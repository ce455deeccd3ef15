name: recall_control
recall: 0.9 # promised on average, by a threshold found on held-out rows
samples: 512
seed: 0
