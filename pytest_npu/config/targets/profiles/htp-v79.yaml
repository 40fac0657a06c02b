extends: _htp
description: Qualcomm Hexagon HTP v79
vendor_settings: {htp_arch: "79"}
