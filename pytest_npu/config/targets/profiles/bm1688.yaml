extends: _sophgo
description: Sophgo BM1688
vendor_settings: {chip: bm1688, float_types: F16 BF16 F32, cmodel: libcmodel_bm1688.so}
documented:
  symmetric: [true, false]
