"""A stand-in toolchain: its one stage calls a driver through the launcher."""

from pathlib import Path

from pytest_npu.toolchains import KnownMessage, OnnxRun, VendorToolchain, convert_to_onnx


class Scripted(VendorToolchain):
    stages = ("convert",)
    driver = Path(__file__).with_name("scripted_driver.py")
    install_line = "Get it from the stand-in shop."
    known_messages = (KnownMessage("E1234", "a layer does not fit", fatal=True),)

    def serves(self, target):
        return True

    def options(self, stage, request):
        return dict(request.options)

    def build(self, stage, job):
        with self.call(job, "build", job.request.options) as done:
            done.keep("out", job.folder / "out")
        return convert_to_onnx(job)

    def executor(self, stage, job):
        return OnnxRun(job.artifacts[stage])
