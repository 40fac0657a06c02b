"""What Kneron's manual, source and users' logs show of ktc, played by the stand-in."""

import numpy as np
import onnx
import pytest

from pytest_npu.errors import InputError
from tests import tiny_model
from tests.models.onnx_builder import floats, model_of, weights
from tests.toolchains.kneron_image import KneronImage
from tests.toolchains.test_kneron import FEW, PASSED, job_for, load_kneron

IMAGE = "float[1,3,8,8] image"
UNLABELLED = """\
model: model.onnx
calibration: {data: calibration.npy}
evaluation: {data: test.npz#x}
stages: {convert: {samples: 1}, quantize: {samples: 3}, compile: {samples: 1}}
"""


def add_model(project, body, extra="", **constants):
    project.add_classifier()
    constants = {"w": weights(4, 3, 1, 1)} | constants
    onnx.save(model_of(body, inputs=IMAGE, **constants), project.root / "model.onnx")
    project.write("net.npu.yaml", UNLABELLED + extra)


@pytest.mark.parametrize("tag", ["v0.17.2", "v0.22.0", "v0.23.1"])
def test_a_version_before_0_24_is_refused_by_name(project, tag):
    project.add_case()
    KneronImage(project, tag)
    with pytest.raises(InputError, match=rf"{tag} is not supported.* v0\.24\.0 or later"):
        project.run_cells("520")


def test_a_version_with_an_html_report_alone(project):
    """Its summary says that there is no CPU node, while its table of nodes has one."""
    body = "[conv] c = Conv(image, w)\n[up] y = Resize(c, , by)"
    add_model(project, body, by=floats(1, 1, 2, 2))
    KneronImage(project, "v0.25.0_3")
    run = project.run_cells("520")
    assert run.outcomes() == PASSED, run.output
    result = run.result("compile")
    assert result["toolchain_version"] == "0.25.0.post3"
    assert {"fps": 14.3784, "npu_nodes": 1, "cpu_nodes": 1}.items() <= result["metrics"].items()
    assert [f["node"] for f in result["findings"] if f["code"] == "cpu-fallback"] == ["up"]


def test_cpu_nodes_and_traced_layers_have_the_names_of_the_source(project):
    """The optimizer renames numbered nodes, and the compiler splits a Softmax."""
    body = """
        ["185"] "185" = Conv(image, w)
        ["186"] "186" = Softmax<axis=1>("185")
        [last] y = Relu("186")
    """
    add_model(project, body)
    KneronImage(project)
    run = project.run_cells("530")
    result = run.result("compile")
    assert {"npu_nodes": 2, "cpu_nodes": 1}.items() <= result["metrics"].items()
    assert [f["node"] for f in result["findings"] if f["code"] == "cpu-fallback"] == ["186"]

    executor = load_kneron(project).executor("quantize", job_for(project, run, "530"))
    (layers,) = executor.trace([{"image": tiny_model.samples(1, seed=3)[0]}])
    assert [(layer.name, layer.node) for layer in layers] == [
        ("185", "185"),
        ("186", "186"),
        ("y", "last"),
    ]
    assert all(layer.codes.shape == (1, 4, 8, 8) and layer.encoding.bits == 8 for layer in layers)

    project.write("net.npu.yaml", UNLABELLED + 'quantization: {layers: {"185": 16}}')
    options = project.run_cells("730", stages=["quantize"]).result("quantize")["options"]
    assert options["quan_config"] == {"185_kn": {"bitwidth": {"all": 15}}}


def test_each_option_reaches_only_the_functions_that_list_it(project):
    options = "datapath_bitwidth_mode: mixbw, compiler_tiling: partial_graph_search"
    project.add_case(FEW + f"options: {{kneron: {{{options}, dma_bandwidth: 7.2}}}}")
    KneronImage(project)
    run = project.run_cells("720")
    assert run.outcomes() == PASSED, run.output
    assert run.result("quantize")["options"]["compiler_tiling"] == "default"
    assert run.result("compile")["options"]["compiler_tiling"] == "partial_graph_search"
    assert run.result("compile")["metrics"]["fps"] == 2 * 14.3784


def test_a_step_that_succeeded_does_not_explain_a_later_failure(project):
    project.add_case(FEW)
    KneronImage(project).set_fault("the quantizer runs out of memory")
    log = project.run_cells("720", stages=["quantize"]).result("quantize")["log"]
    assert "run_updater" in log["telling"] and "memory" in log["meaning"]


def test_the_crash_on_an_output_with_one_axis_is_explained(project):
    add_model(project, "c = Conv(image, w)\ny = ReduceMean<axes=[1, 2, 3], keepdims=0>(c)")
    KneronImage(project)
    log = project.run_cells("720", stages=["compile"]).result("compile")["log"]
    assert "[1, 1]" in log["meaning"]


@pytest.mark.parametrize("fault", ["csim gives four axes", "scales differ by channel"])
def test_each_sample_is_simulated_once_after_the_scales_are_known(project, fault):
    project.add_case(
        "stages: {convert: {samples: 1}, quantize: {samples: 8}, compile: {samples: 8}}"
    )
    image = KneronImage(project)
    image.set_fault(fault)
    run = project.run_cells("630", stages=["compile"])
    assert run.outcomes() == {"compile": "passed"}, run.output
    assert run.result("compile")["metrics"]["sqnr_db"] > 100
    assert image.simulations()["nef fixed"] == 8 and image.simulations()["nef float"] <= 2
    before = image.simulations()
    project.run_cells("630", stages=["quantize"])
    quantize = image.simulations() - before
    assert quantize["bie float"] == 8 and quantize["bie fixed"] <= 2


def test_a_wrong_scale_in_the_nef_is_seen_although_its_floats_are_simulated_once(project):
    project.add_case(FEW)
    KneronImage(project).set_fault("compile stores a wrong scale")
    run = project.run_cells("720", stages=["compile"])
    assert run.codes("compile") & {"scale-mismatch", "bit-mismatch"}
    assert run.result("compile")["metrics"]["sqnr_db"] < 0


@pytest.mark.parametrize("fault", ["", "optimize changes the model"])
def test_convert_checks_the_optimizer_on_a_quantized_source(project, fault):
    body = """
        q = QuantizeLinear(image, scale)
        d = DequantizeLinear(q, scale)
        c = Conv(d, w)
        y = Relu(c)
    """
    add_model(project, body, scale=floats(0.01).reshape(()))
    KneronImage(project).set_fault(fault)
    run = project.run_cells("720", stages=["convert"])
    assert run.codes("convert") == ({"optimizer-mismatch", "limit-missed"} if fault else set())
    assert run.outcomes() == {"convert": "failed" if fault else "passed"}


def test_a_correct_board_is_not_blamed_for_the_simulators_halved_floats(project):
    wide = UNLABELLED + "quantization: {activation_bits: 16}\n"
    project.add_classifier().write("net.npu.yaml", wide)
    KneronImage(project)
    job = job_for(project, project.run_cells("720", stages=["convert", "quantize"]), "720")
    image = np.load(project.root / "test.npz")["x"][:1]
    (outputs,) = load_kneron(project).reference(job).run([{job.source().inputs[0].name: image}])
    for case, factor in (("correct", 1), ("halved", 0.5)):
        np.savez(project.root / case, **{n: v * factor for n, v in outputs.values.items()})
        project.write(f"board_{case}.npu.yaml", f"{wide}device: [{{dumps: {case}.npz}}]")
    run = project.run_cells("720", cases="board_*", stages=["device"])
    assert run.outcomes(case="board_correct") == {"device": "passed"}, run.output
    assert "bit-mismatch" in run.codes("device", case="board_halved")
