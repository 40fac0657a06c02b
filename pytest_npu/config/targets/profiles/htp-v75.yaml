extends: _htp
description: Qualcomm Hexagon HTP v75
vendor_settings: {htp_arch: "75"}
