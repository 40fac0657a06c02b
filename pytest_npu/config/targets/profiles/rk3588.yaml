extends: _rknn
description: Rockchip RK3588
vendor_settings: {target_platform: rk3588}
