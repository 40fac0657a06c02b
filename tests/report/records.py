"""Made-up results, in shapes that would take too long to compute."""

from pytest_npu.results import Result, Results, Run

HOSTILE = (
    "x</noscript></title></svg></script><img src=x onerror='document.title=1'>\"{{7*7}}"
    "`|[a](b) @all **b**\x1b[2J\x00\u202e\uffff\n::error::y"
)


def result(stage="quantize", outcome="passed", **fields):
    fields = {
        "case": "net",
        "target": "kl630",
        "variant": "default",
        "toolchain": "builtin",
        "toolchain_version": "1.0",
        "compared": ["source", "quantized"],
        "samples": 100,
        "evidence": "independent",
        "metrics": {"sqnr_db": 31.0} if stage == "quantize" else {"mismatches": 0},
    } | fields
    test_id = "{case}.npu.yaml::{target}-{toolchain}-{variant}::".format(**fields) + stage
    return Result.model_validate({"id": test_id, "stage": stage, "outcome": outcome, **fields})


def failure(stage="quantize", message="sqnr_db is too low", code="limit-missed", **fields):
    return result(stage, "failed", findings=[{"code": code, "message": message}], **fields)


def record(*results, **run):
    usual = {"complete": True, "planned": [each.id for each in results], "deselected": []}
    return Results(run=Run(**usual | run), results=list(results))


def outputs(sqnr_by_name):
    return {
        "outputs": {name: {"sqnr_db": db} for name, db in sqnr_by_name.items()},
        "scatter": {name: [(0, 0), (1, 1.5), (2, 2)] for name in sqnr_by_name},
    }


def thousand_cells(failing):
    """100 cases on 10 targets. `failing` chooses by case and target number."""
    return record(
        *(
            (failure if failing(case, target) else result)(
                case=f"net{case:02}", target=f"chip{target}", **outputs({"y": 31.0})
            )
            for case in range(100)
            for target in range(10)
        )
    )


def hostile_failure(text=HOSTILE):
    """Every field that a user or a vendor can fill."""
    interval = {"drop": 0.1, "low": 0.05, "high": 0.2, "method": "bootstrap"}
    return result(
        outcome="failed",
        **dict.fromkeys(["case", "target", "variant", "toolchain", "toolchain_version"], text),
        **dict.fromkeys(["reason", "first_bad_layer"], text),
        **outputs({text: 3.0}),
        compared=[text, text],
        metrics={text: 0.5},
        baseline={text: 0.6},
        since_baseline={"changed": [text], "regressed": [text]},
        intervals={text: interval},
        flipped=[{"sample": text, "change": "lost", "source": text, "tested": text}],
        checks=[
            {
                "limit": "min",
                "subject": text,
                "value": 0.5,
                "bound": 1,
                "origin": text,
                "passed": False,
            }
        ],
        findings=[
            {"code": text, "severity": severity, "node": text, "message": text, "hint": text}
            for severity in ("error", "warning")
        ],
        layer_analysis={
            "layers": [{"name": text, "operator": text, "tensor": text, "impact_sqnr_db": 3}],
            "suspects": [text],
            "note": text,
        },
        options={text: {text: text}},
        fingerprints={text: text},
        log={"path": text, "telling": text, "meaning": text, "tail": [text], "replay": text},
    )


def hostile_record(text=HOSTILE):
    failed = hostile_failure(text)
    return record(
        failed,
        planned=[failed.id, text],
        errors=[text],
        narrowed_by=[text],
        environment={text: text},
    )
