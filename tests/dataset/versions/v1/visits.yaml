input: {paths: [visits.csv]}
feature_lists: {page: {}, seconds: float}
group: {key: [user], order_by: [step]}
output: {index: true}
