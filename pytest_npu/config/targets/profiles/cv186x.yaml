extends: _sophgo
description: Sophgo CV186X
vendor_settings: {chip: cv186x, float_types: F16 BF16 F32, cmodel: libcmodel_bm1688.so}
documented:
  symmetric: [true, false]
