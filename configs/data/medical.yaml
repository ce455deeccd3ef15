name: medical
