name: scene
