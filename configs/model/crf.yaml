type: PairwiseCRF
graph: full # full, sequence, tree (Chow-Liu), none, or pairs of label columns counted from 0
