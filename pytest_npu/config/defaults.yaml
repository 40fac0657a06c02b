# The default limits. A project's thresholds.yaml and a case override them.
always:
  convert: {min_sqnr_db: 80, max_mismatches: 0}
  compile: {max_mismatches: 0}
  device: {max_mismatches: 0}
without_labels:
  quantize: {min_sqnr_db: 20}
with_labels:
  quantize: {max_drop: {}}  # each task's main metric and budget: TASKS in results/metrics.py
otherwise_unjudged:  # for an output that no other limit and no task metric covers
  convert: {min_sqnr_db: 10}  # only where the source rounds its activations
  quantize: {min_sqnr_db: 10}
