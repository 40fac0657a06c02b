extends: _htp
description: Qualcomm Hexagon HTP v73
vendor_settings: {htp_arch: "73"}
