name: f_measure
beta: 1.0
samples: 512
seed: 0
