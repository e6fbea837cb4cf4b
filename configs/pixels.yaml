# yaml-language-server: $schema=job.schema.json
#
# A label and 784 pixel columns become two features.
input:
  paths: [data/strokes.csv]
features:
  label: {type: int64, required: true}
  pixels:
    columns: "pixel*"       # In the order of the file.
    shape: [28, 28]         # Checked on every row; readers give tensors of this shape.
    raw: uint8              # One bytes value. Use `type: int64` for a plain list.
output:
  path: ../out/pixels
  shuffle: true
