type: MLP
hidden: 256 # a width, or a list of them
dropout: 0.3
