extends: _ti_asymmetric
aliases: [tda4al, tda4vl, j721s2]
description: TI AM68A
vendor_settings: {soc: am68a, device_name: 1}
documented:
  on_chip_kib: 3872
