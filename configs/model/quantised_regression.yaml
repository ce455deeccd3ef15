type: QuantisedRegression
prototypes: auto # typical target vectors; auto chooses from 4 to 128
