# yaml-language-server: $schema=job.schema.json
#
# Click logs for a ranking model. Scaling and the vocabulary are fitted on train alone.
input:
  paths: [data/clicks.csv]
features:
  label: int64
  "I*": {type: float, default: 0, clip: [0, null], log1p: true, scale: zscore}
  "C*": {type: bytes, default: "", hash_buckets: 4096}   # One feature for each matching column.
  country: {vocabulary: {top: 1000, min_count: 5}}       # 0 is padding, 1 is unknown.
split:
  fractions: {train: 0.9, eval: 0.1}
output:
  path: ../out/clicks
  compression: gzip
  shuffle: true
max_bad_rows: 0.1%
