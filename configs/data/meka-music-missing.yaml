name: meka-music-missing
