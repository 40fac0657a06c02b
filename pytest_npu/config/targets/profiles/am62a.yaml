extends: _ti_small
description: TI AM62A
vendor_settings: {soc: am62a, device_name: 4}
documented:
  on_chip_kib: 1024
