type: Kernel
kind: rbf # or laplace, or matern
width: 1.0 # in root mean square distances between rows
landmarks: 2048 # training rows that the kernel is built on; exact if that is all of them
unit_rows: false # scale each row to length 1 first, as suits counts of words
