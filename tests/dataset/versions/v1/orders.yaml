input: {paths: [orders.csv]}
features:
  id: int64
  day: {}
  paid: {}
  price: {scale: minmax}
  kind: {vocabulary: {}}
  size: {separator: "|", shape: [2], raw: uint8}
split: {column: part}
output: {compression: gzip}
max_bad_rows: 1
