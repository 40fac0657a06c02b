extends: _ti_small
aliases: [tda4aen, j722s]
description: TI AM67A
vendor_settings: {soc: am67a, device_name: 4}
documented:
  on_chip_kib: 2048
