extends: _kneron_x30
aliases: [530]
description: Kneron KL530
inferred:
  global_pool_bytes: 524288
