# yaml-language-server: $schema=job.schema.json
#
# A CSV file with no header, and "?" where an answer is missing.
input:
  paths: [data/survey.data]
  csv:
    header: false
    column_names: [age, workplace, income, transport, satisfied]
    null_values: ["?"]      # Numbers need no such entry; text does.
features:
  age: {type: int64, default: -1}
  age_band: {column: age, default: 0, boundaries: [18, 35, 65]}
  workplace: {type: bytes, default: unknown}
  income: {type: float, default: 0, clip: [0, 8000], scale: minmax}
  transport: {type: bytes, separator: "|"}
  satisfied: {classes: [no, yes]}   # Text stays as typed, so these are not booleans.
output:
  path: ../out/headerless
