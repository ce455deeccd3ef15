name: epsilon
epsilon: 0.1
budget: null
