extends: _sophgo
description: Sophgo CV182X
vendor_settings: {chip: cv182x, float_types: BF16}
