extends: _ethos
description: Arm Ethos-U85
vendor_settings: {accelerator_config: ethos-u85-256, system_config: Ethos_U85_SYS_DRAM_Mid}
