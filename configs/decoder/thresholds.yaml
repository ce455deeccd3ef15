name: thresholds
thresholds: null # a number, a list or {label: threshold, ...}; null tunes them on held-out rows
average: macro # or micro
beta: 1.0
samples: 512
seed: 0
