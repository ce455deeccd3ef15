name: top_k
k: 3
samples: 512
seed: 0
