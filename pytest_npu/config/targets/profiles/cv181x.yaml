extends: _sophgo
description: Sophgo CV181X
vendor_settings: {chip: cv181x, float_types: BF16}
