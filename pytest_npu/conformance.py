"""Tests that every toolchain must pass. Subclass `ToolchainConformance` in a test module."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import pytest

from pytest_npu.config.schema import Quantization
from pytest_npu.digests import tree_digest
from pytest_npu.errors import InputError
from pytest_npu.pipeline.matrix import Cell
from pytest_npu.pipeline.session import Session
from pytest_npu.report.failure import failure_text
from pytest_npu.results import Result, Stage
from pytest_npu.toolchains import Request
from pytest_npu.tools.doctor import smoke_cell
from pytest_npu.tools.smoke_model.quantized import write_quantized_model

__all__ = ["ToolchainConformance"]

_OPPOSITES: dict[str, tuple[Any, Any]] = {
    "precision": ("integer", "float16"),
    "activation_bits": (8, 16),
    "weight_bits": (8, 4),
    "per_channel": (True, False),
    "symmetric": (True, False),
    "range_method": ("minmax", "entropy"),
    "percentile": (99.0, 99.9),
    "bias_correction": (True, False),
}
_KEPT_SQNR_DB = 20  # against the quantized source; with other scales it is about 8 dB


class ToolchainConformance:
    toolchain: ClassVar[str]
    target: ClassVar[str]

    @pytest.fixture(scope="class")
    @classmethod
    def npu_yaml(cls) -> dict[str, Any]:
        """The content of npu.yaml. Override it to configure the toolchain, or to add a profile."""
        return {}

    @pytest.fixture(scope="class")
    @classmethod
    def _session(
        cls, npu_yaml: dict[str, Any], tmp_path_factory: pytest.TempPathFactory
    ) -> Iterator[Session]:
        root = tmp_path_factory.mktemp("conformance")
        (root / "npu.yaml").write_text(json.dumps(npu_yaml))
        # Users' folders have spaces and more than ASCII in their names.
        with Session(root, cache_dir=root / "ä cache") as session:
            yield session

    @pytest.fixture(scope="class")
    @classmethod
    def _cell(cls, _session: Session) -> Callable[..., Cell]:
        (target,) = _session.matrix.catalogue.match(cls.target)

        def cell(name: str, **keys: Any) -> Cell:
            folder = _session.root / "ä b" / name
            return smoke_cell(_session.matrix, cls.toolchain, target, folder, **keys)

        return cell

    @pytest.fixture(scope="class")
    @classmethod
    def _results(cls, _cell: Callable[..., Cell], _session: Session) -> dict[Stage, Result]:
        cell = _cell("plain")
        before = tree_digest(cell.variant.folder)
        results = {stage: _session.run(cell, stage) for stage in cell.stages}
        assert tree_digest(cell.variant.folder) == before, "the user's files were changed"
        return results

    @pytest.fixture(scope="class")
    @classmethod
    def _from_quantized(
        cls, _cell: Callable[..., Cell], _session: Session
    ) -> Callable[[str | None], Result]:
        """Runs `quantize` on a quantized source, with this value of `prequantized`."""
        model_format = _session.matrix.toolchain(cls.toolchain).formats[0]

        def run(prequantized: str | None) -> Result:
            name = prequantized or "quantized"
            keys = write_quantized_model(_cell(name).variant.folder, model_format)
            cell = _cell(name, **keys, quantization={"prequantized": prequantized})
            return _session.run(cell, "quantize")

        return run

    def test_it_serves_the_target_and_has_a_version(self, _cell: Callable[..., Cell]) -> None:
        cell = _cell("plain")
        assert cell.toolchain.serves(cell.at.target), f"it does not serve {self.target}"
        assert cell.fingerprint.get("version"), "its fingerprint has no version"
        assert {"quantize", "compile"} <= set(cell.stages), "it lacks quantize or compile"

    def test_every_stage_passes(self, _results: dict[Stage, Result]) -> None:
        for result in _results.values():
            assert result.outcome == "passed", failure_text(result)
            assert result.artifact and Path(result.artifact).exists(), "an artifact is gone"

    def test_it_really_quantizes(self, _results: dict[Stage, Result]) -> None:
        result = _results["quantize"]
        assert list(result.outputs) == ["scores", "contrast"], "it renames or drops outputs"
        assert result.metrics["sqnr_db"] < 100, "what quantize runs is the float model"

    def test_it_states_its_evidence_and_placement(self, _results: dict[Stage, Result]) -> None:
        result = _results["compile"]
        compared = result.evidence != "build-only"
        assert ("mismatches" in result.metrics) == compared, "the metrics contradict the evidence"
        assert "cpu_nodes" in result.metrics, "compile does not report cpu_nodes"

    def test_its_placement_findings_agree_with_its_counts(
        self, _results: dict[Stage, Result]
    ) -> None:
        result = _results["compile"]
        if result.metrics.get("npu_nodes") == 0:
            assert "no-offload" in _codes(result), "npu_nodes is 0, but there is no no-offload"
        if "cpu-fallback" in _codes(result):
            assert result.metrics["cpu_nodes"], "there is a cpu-fallback, but cpu_nodes is 0"

    def test_it_runs_the_model_that_it_was_given(
        self, _cell: Callable[..., Cell], _session: Session, _results: dict[Stage, Result]
    ) -> None:
        other = _session.run(_cell("other", seed=1), "quantize")
        assert other.outcome == "passed", failure_text(other)
        assert other.outputs != _results["quantize"].outputs, "two models gave one result"

    def test_an_unknown_option_never_passes(
        self, _cell: Callable[..., Cell], _session: Session
    ) -> None:
        cell = _cell("misspelt", options={self.toolchain: {"no_such_option": 1}})
        errors = (finding for stage in cell.stages for finding in _session.run(cell, stage).errors)
        assert any("no_such_option" in finding.message for finding in errors), "it is ignored"

    @pytest.mark.parametrize("name", _OPPOSITES)
    def test_an_option_is_translated_or_refused(
        self, _cell: Callable[..., Cell], name: str
    ) -> None:
        cell, effective = _cell("plain"), []
        for value in _OPPOSITES[name]:
            request = Request(self.toolchain, cell.at.target, Quantization(**{name: value}), {})
            try:
                effective.append([cell.toolchain.options(each, request) for each in cell.stages])
            except InputError as error:
                assert name in f"{error} {error.key}", f"the refusal does not name {name}: {error}"
                return
        assert json.dumps(effective[0]) != json.dumps(effective[1]), f"{name} changes nothing"

    def test_layers_is_translated_or_refused(
        self, _cell: Callable[..., Cell], _session: Session, _results: dict[Stage, Result]
    ) -> None:
        for bits in (16, 8):  # either may be the default
            cell = _cell(f"layers{bits}", quantization={"layers": {"*": bits}})
            result = _session.run(cell, "quantize")
            if result.outcome != "passed" or result.outputs != _results["quantize"].outputs:
                return
        pytest.fail("layers changes nothing")

    def test_a_quantized_source_is_kept_or_reported_or_refused(
        self, _from_quantized: Callable[[str | None], Result]
    ) -> None:
        result = _from_quantized(None)
        if _has_other_scales(result):
            assert "requantized" in _codes(result), "it drops the scales without `requantized`"

    def test_prequantized_is_translated_or_refused(
        self, _from_quantized: Callable[[str | None], Result]
    ) -> None:
        kept = _from_quantized("keep")
        dropped = _has_other_scales(kept) or "requantized" in _codes(kept)
        is_reported = "option-unused" in _codes(kept)
        assert is_reported or not dropped, "it drops the scales in spite of `prequantized: keep`"
        if kept.outcome == "passed":
            other = _from_quantized("requantize")
            effects = [(r.outputs, r.options, _codes(r)) for r in (kept, other)]
            assert effects[0] != effects[1], "prequantized changes nothing"


def _codes(result: Result) -> set[str]:
    return {finding.code for finding in result.findings}


def _has_other_scales(result: Result) -> bool:
    """A refused model has no figures, and so no other scales."""
    return "sqnr_db" in result.metrics and result.metrics["sqnr_db"] < _KEPT_SQNR_DB
