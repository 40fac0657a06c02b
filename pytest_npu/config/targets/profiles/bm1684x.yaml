extends: _sophgo
description: Sophgo BM1684X
vendor_settings: {chip: bm1684x, float_types: F16 BF16 F32, cmodel: libcmodel_bm1684x.so}
documented:
  symmetric: [true, false]
