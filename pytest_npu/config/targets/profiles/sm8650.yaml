extends: _htp
description: Qualcomm Snapdragon 8 Gen 3
vendor_settings: {soc_model: SM8650}
