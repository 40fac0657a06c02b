extends: _kneron_x30
aliases: [630]
description: Kneron KL630
vendor_settings: {platform: "630"}
documented:
  model_mb: 60
inferred:
  global_pool_bytes: 262144
