name: jura
