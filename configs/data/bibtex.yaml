name: bibtex
