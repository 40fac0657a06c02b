from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks/vendors"


def test_resnet8_in_one_command(project, corpus, vendor_python):
    project.write("npu.yaml", (BENCHMARK / "npu.yaml").read_text())
    case = (BENCHMARK / "resnet8_vendors.npu.yaml").read_text()
    few = case.replace("evaluation:\n", "evaluation:\n  samples: 100\n")
    project.write("resnet8.npu.yaml", few + "stages: {compile: {samples: 2}}\n")
    targets = "--npu-target=630,htp-v73,rk3588,ethos-u55,cv181x"
    run = project.pytest(targets, "-k", "not int16", "-n2")
    assert run.status == 0, run.output
    compiled = {r["toolchain"]: r["evidence"] for r in run.results if r["stage"] == "compile"}
    assert compiled == {
        "builtin": "independent",
        "qnn": "same-simulator",
        "rknn": "build-only",
        "sophgo": "independent",
        "vela": "build-only",
    }
    for name in compiled:
        result = run.result("quantize", toolchain=name)
        (drop,) = [check for check in result["checks"] if check["limit"] == "max_drop"]
        assert drop["passed"] and drop["bound"] == 0.02 and result["metrics"]["top1"] > 0.8


def test_a_missing_toolchain_is_a_usage_error_with_its_install_line(project):
    project.add_case()
    run = project.pytest("--npu-target=rk3588")
    assert run.status == 4
    assert "pip install" in run.output
    assert "Traceback" not in run.output
