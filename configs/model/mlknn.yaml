type: MLkNN
neighbours: auto
smoothing: 1.0
