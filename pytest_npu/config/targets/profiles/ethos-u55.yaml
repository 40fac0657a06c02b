extends: _ethos
description: Arm Ethos-U55
vendor_settings: {accelerator_config: ethos-u55-128, system_config: Ethos_U55_High_End_Embedded}
