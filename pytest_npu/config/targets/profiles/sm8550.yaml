extends: _htp
description: Qualcomm Snapdragon 8 Gen 2
vendor_settings: {soc_model: SM8550}
