name: enb
