name: enron
