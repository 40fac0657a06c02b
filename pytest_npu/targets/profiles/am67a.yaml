extends: _ti_small
aliases: [tda4aen, j722s]
description: TI AM67A
documented:
  on_chip_kib: 2048
