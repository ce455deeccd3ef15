name: atp1d
