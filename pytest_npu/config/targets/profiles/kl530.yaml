extends: _kneron_x30
aliases: [530]
description: Kneron KL530
vendor_settings: {platform: "530"}
inferred:
  global_pool_bytes: 524288
  # The table has Softmax, but a report of v0.32.1 runs two of its parts on the CPU.
  operators: {Softmax: null}
