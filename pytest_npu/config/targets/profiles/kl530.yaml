extends: _kneron_x30
aliases: [530]
description: Kneron KL530
vendor_settings: {platform: "530"}
inferred:
  global_pool_bytes: 524288
