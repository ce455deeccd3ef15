type: PredictedLabels
rounds: 8
