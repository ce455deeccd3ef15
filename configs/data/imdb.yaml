name: imdb
