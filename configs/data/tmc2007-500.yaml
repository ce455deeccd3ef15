name: tmc2007-500
