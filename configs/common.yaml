# Hydra itself writes nothing.
hydra:
  output_subdir: null
  run:
    dir: .
  help:
    template: |
      ${hydra.help.header}

      Choose a group's option with group=option:
      $APP_CONFIG_GROUPS
      Set any of these with key=value or section.key=value:
      $CONFIG
