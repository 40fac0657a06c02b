extends: _ti_asymmetric
aliases: [tda4vh, tda4ah, tda4vp, tda4ap, j784s4, j742s2]
description: TI AM69A
vendor_settings: {soc: am69a, device_name: 1}
documented:
  on_chip_kib: 3072
