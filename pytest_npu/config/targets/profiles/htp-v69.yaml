extends: _htp
description: Qualcomm Hexagon HTP v69
vendor_settings: {htp_arch: "69"}
