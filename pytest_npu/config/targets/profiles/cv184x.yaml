extends: _sophgo
description: Sophgo CV184X
vendor_settings: {chip: cv184x, float_types: BF16, cmodel: libcmodel_cv184x.so}
documented:
  symmetric: [true, false]
