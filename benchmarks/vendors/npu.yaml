toolchains:
  qnn: {python: "${NPU_VENDOR_ENVS}/qnn/bin/python"}
  rknn: {python: "${NPU_VENDOR_ENVS}/rknn/bin/python"}
  sophgo: {python: "${NPU_VENDOR_ENVS}/sophgo/bin/python"}
  vela: {python: "${NPU_VENDOR_ENVS}/vela/bin/python"}
