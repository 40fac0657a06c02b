"""Results files as runs would write them, for a gate to judge."""

import json

from pytest_npu.cli import main
from pytest_npu.plugin.options import shard as parsed_shard

STAGES = ("convert", "quantize", "compile")


def run_record(shard=None, targets=("kl630", "kl720"), cases=("a", "b"), toolchain="builtin"):
    results = [
        {
            "id": f"{case}.npu.yaml::{target}-{toolchain}-default::{stage}",
            "case": case,
            "target": target,
            "variant": "default",
            "toolchain": toolchain,
            "toolchain_version": "1.0",
            "stage": stage,
            "outcome": "passed",
            "evidence": "independent",
            "samples": 100,
            "metrics": {"top1": 0.9, "top1_reference": 0.91, "sqnr_db": 30.0},
        }
        for case in cases
        for target in targets
        for stage in STAGES
    ]
    others = parsed_shard(shard).others(r["id"] for r in results) if shard else set()
    results = [result for result in results if result["id"] not in others]
    run = {
        "complete": True,
        "shard": shard,
        "planned": [result["id"] for result in results],
        "deselected": [],
        "other_shards": sorted(others),
        "inputs": {f"{kind} {case}": "1" for case in cases for kind in ("case", "model of")},
    }
    return {"format": 1, "run": run, "results": results}


def end_as(result, outcome, code=None, **fields):
    result.update(outcome=outcome, **fields)
    if code:
        result["findings"] = [{"code": code, "message": "the cause"}]


def save(folder, *records, name="part"):
    paths = [folder / f"{name}{index}.json" for index in range(1, len(records) + 1)]
    for path, record in zip(paths, records, strict=True):
        path.write_text(json.dumps(record))
    return paths


def command(capsys, *arguments):
    status = main(list(map(str, arguments)))
    return status, "".join(capsys.readouterr())
