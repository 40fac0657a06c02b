extends: _sophgo
description: Sophgo CV180X
vendor_settings: {chip: cv180x, float_types: BF16}
