type: Pinball
level: 0.9
