extends: _ti_small
description: TI AM62A
documented:
  on_chip_kib: 1024
