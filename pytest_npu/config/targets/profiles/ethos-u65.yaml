extends: _ethos
description: Arm Ethos-U65
vendor_settings: {accelerator_config: ethos-u65-256, system_config: Ethos_U65_High_End}
