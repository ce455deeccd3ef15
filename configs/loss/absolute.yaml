type: Absolute
