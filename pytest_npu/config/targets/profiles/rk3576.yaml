extends: _rknn
description: Rockchip RK3576
vendor_settings: {target_platform: rk3576}
