type: StructuredHinge
margin: f1
smoothing: 0.02 # how far L-BFGS softens the maximum; 0 trains with Adam
