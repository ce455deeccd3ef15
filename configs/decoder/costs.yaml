name: costs
false_positive: 1.0 # a number, a list in column order, or {label: cost, ...}
false_negative: 1.0
samples: 512
seed: 0
