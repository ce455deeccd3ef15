name: meka-music
