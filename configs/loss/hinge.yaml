type: StructuredHinge
margin: null # a task loss such as f1 or jaccard; null counts the wrong labels
smoothing: 0.05 # how far L-BFGS softens the maximum; 0 trains with Adam
