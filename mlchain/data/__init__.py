"""Readers, preprocessing, splits and named data sets."""
