extends: _htp
description: Qualcomm Hexagon HTP v68
vendor_settings: {htp_arch: "68"}
