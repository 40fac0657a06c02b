extends: _htp
description: Qualcomm Hexagon HTP v81
vendor_settings: {htp_arch: "81"}
