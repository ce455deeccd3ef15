"""The one training path: a recipe and a data set go in, and a predictor comes out."""
