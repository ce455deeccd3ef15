name: delicious
