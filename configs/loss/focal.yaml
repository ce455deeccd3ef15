type: Focal
gamma: 2.0
