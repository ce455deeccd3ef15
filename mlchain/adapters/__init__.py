"""Other libraries behind the same queries. The core imports them only when they are used."""
