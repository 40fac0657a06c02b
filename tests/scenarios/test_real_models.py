"""The headline figures, on real models and data."""

import re
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_resnet8_on_all_ten_targets(project, corpus):
    case = (BENCHMARKS / "zoo/resnet8.npu.yaml").read_text().partition("quantization:")[0]
    project.write("resnet8.npu.yaml", case)
    run = project.run_cells("kl*,tda4vm,am6?a", stages=["compile"])
    assert [(r["outcome"], r["metrics"]["mismatches"]) for r in run.results] == [("passed", 0)] * 10
    result = project.run_cells("630", stages=["quantize"]).result("quantize")
    assert (result["outcome"], result["metrics"]["top1_reference"]) == ("passed", 0.881)
    assert result["metrics"]["top1"] >= 0.86


def test_the_failure_of_yolox_names_its_first_block(project, corpus):
    case = (BENCHMARKS / "yolox_untuned.npu.yaml").read_text().replace("samples: 50", "samples: 10")
    project.write("yolox.npu.yaml", case.replace("skip: 50", "skip: 50\n  samples: 3"))
    run = project.run_cells("am68a", stages=["quantize"])
    assert re.fullmatch(r"\w+_4[1-9]", run.result("quantize")["first_bad_layer"])
    assert "of 16 channels vary by less than a step" in run.output


def test_healthy_face_detectors_draw_no_error_finding(project, corpus):
    images = corpus / "coco-val/images"
    data = f"calibration: {{data: {images}, samples: 20}}\n"
    data += f"evaluation: {{data: {images}, skip: 50, samples: 30}}\n"
    for name, preprocess in (("ultraface", "{mean: 127, std: 128}"), ("yunet", "{color: bgr}")):
        model = min((corpus / name).glob("*.onnx"), key=lambda path: len(path.name))
        project.write(f"{name}.npu.yaml", f"model: {model}\npreprocess: {preprocess}\n{data}")
    run = project.run_cells("630,am68a", stages=["quantize"])
    findings = [finding for result in run.results for finding in result["findings"]]
    assert all(result["samples"] == 30 for result in run.results), run.output
    assert {f["code"] for f in findings if f["severity"] == "error"} <= {"limit-missed"}, run.output
