name: yeast
