name: emotions
