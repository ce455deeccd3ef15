type: LabelPowerset
backoff: 0.001 # the mass left to label sets never seen in training
