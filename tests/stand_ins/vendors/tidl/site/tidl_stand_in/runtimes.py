"""What TI's onnxruntime providers and TFLite delegates share. Unknown options are ignored."""

from pathlib import Path

from tidl_stand_in.installation import Installation, check_shell_paths, fail

AO = "advanced_options:"


class Runtime:
    def __init__(self, kind, options):
        self.options = options = {key: str(value) for key, value in options.items()}
        self.tools = Installation(kind, options)
        self.folder = Path(options["artifacts_folder"])
        # [IMP tidl_runtimes_import_common.cpp] TIDL would use /dev/shm, with a warning.
        buffers = options.get(f"{AO}temp_buffer_dir", "/dev/shm")
        if len(buffers) > 64 or not Path(buffers).is_dir():
            fail("the stand-in will not revert to /dev/shm, as TIDL would")
        self.tools.strike()

    def names(self, key):
        return [name for name in self.options.get(key, "").split(",") if name]

    def check_compile_options(self):
        """[IMP tidl_runtimes_import_common.cpp]"""
        check_shell_paths(self.options["tidl_tools_path"], self.folder)
        if not self.folder.is_dir():
            fail("artifacts_folder directory does not exist")
        if any(self.folder.iterdir()):
            fail("artifacts_folder is not empty")
        # [TOOLS examples/osrt_python/README.md, by tag] Neither 3 nor 4 is for the AM68PA.
        scale_types = ["0", "1"]
        if self.tools.soc != "am68pa":
            scale_types += ["3", "4"] if self.tools.release >= (9, 1) else ["3"]
        for key, allowed in [
            ("tensor_bits", ["8", "16", "32"]),
            ("accuracy_level", ["0", "1", "2", "9"]),
            (f"{AO}quantization_scale_type", scale_types),
        ]:
            if self.options.get(key, allowed[0]) not in allowed:
                fail(f"Unsupported {key.rpartition(':')[2]}")
        (self.folder / "tempDir").mkdir()

    def clips_activations(self):
        """[IMP tidl_runtimes_import_common.cpp] Scale type 4 discards the clipping switches."""
        level = self.options.get("accuracy_level", "1")
        if self.options.get(f"{AO}quantization_scale_type") == "4":
            return False
        return level == "1" or (level == "9" and self.options[f"{AO}activation_clipping"] == "1")

    def write_allowed_nodes(self, subgraphs):
        """[IMP tidl_onnxRtImport_EP.cpp, tidl_tfLiteRtImport_delegate.cpp]"""
        numbers = [len(subgraphs), *(n for part in subgraphs for n in [len(part), *part])]
        (self.folder / "allowedNode.txt").write_text("".join(f"{n}\n" for n in numbers))

    def trace_prefixes(self, subgraph, cores):
        """Where layer traces go, if `debug_level` asks for them.

        [SDK arm-tidl/common/tidl_runtimes_infer_common.cpp] has the levels,
        [SDK arm-tidl/rt/src/tidl_rt_ovx.c] the prefix, and
        [SDK arm-tidl/tiovx_kernels/tidl/mpu/vx_tidl_target.c] the core's number before it.
        """
        if self.options.get("debug_level") not in ("3", "4", "5"):
            return []
        name = f"tidl_trace_{subgraph}_" if self.tools.release >= (10,) else "tidl_trace"
        if cores == 1:
            return [f"/tmp/{name}"]
        return [f"/tmp/C7x_{core + 1}_{name}" for core in range(cores)]


def runs_of(indices):
    """Consecutive nodes form a subgraph."""
    subgraphs = []
    for index in indices:
        if index - 1 not in indices:
            subgraphs.append([])
        subgraphs[-1].append(index)
    return subgraphs
