# yaml-language-server: $schema=job.schema.json
#
# A table of file names and labels becomes records that hold the files.
input:
  paths: [data/swatches.csv]
features:
  image: {column: path, read_file: {root: data/images}}  # No path may lead outside root.
  label: {column: colour, classes: auto}                 # blue 0, green 1, red 2.
output:
  path: ../out/images
  shard_size: 100MB
