# How to read a file, where the file does not say. See docs/files.md.
data:
  id: null
  ignore: null
  text: null
  category: null
  tag_separator: null
  label_names: null
  features: null
  header: null
  delimiter: null
  decimal: null
  date_format: null
  encoding: null
  sheet: null
  index_base: null
