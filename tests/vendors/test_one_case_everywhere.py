from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks/vendors"


def test_resnet8_in_one_command(project, corpus, vendor_python):
    project.write("npu.yaml", (BENCHMARK / "npu.yaml").read_text())
    for case in BENCHMARK.glob("*.npu.yaml"):
        few = case.read_text().replace("evaluation:\n", "evaluation:\n  samples: 60\n")
        project.write(case.name, few + "stages: {compile: {samples: 2}}\n")
    run = project.pytest("--npu-target=630,htp-v73,rk3588,ethos-u55", "-k", "not int16", "-n2")
    assert run.status == 0, run.output
    compiled = {r["toolchain"]: r["evidence"] for r in run.results if r["stage"] == "compile"}
    assert compiled == {
        "builtin": "independent",
        "qnn": "same-simulator",
        "rknn": "build-only",
        "vela": "build-only",
    }
    assert all(run.result("quantize", toolchain=name)["metrics"]["top1"] > 0.8 for name in compiled)


def test_a_missing_toolchain_is_a_usage_error_with_its_install_line(project):
    project.add_case()
    run = project.pytest("--npu-target=rk3588")
    assert run.status == 4
    assert "pip install" in run.output
    assert "Traceback" not in run.output
