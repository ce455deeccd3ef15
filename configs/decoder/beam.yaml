name: beam
width: 8
