type: JointGaussian
rank: null # factors of the covariance; null makes it full
