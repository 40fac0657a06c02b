def test_a_project_without_cases_is_left_alone(project):
    project.write(
        "test_plain.py",
        """\
        import sys

        def test_nothing_heavy_is_imported():
            assert "pytest_npu.plugin" in sys.modules
            assert not {"numpy", "onnx", "onnxruntime", "pydantic", "yaml"} & set(sys.modules)
        """,
    )
    run = project.call("pytest")
    assert run.status == 0, run.output
    assert "= npu =" not in run.output
    assert not (project.root / ".npu_cache").exists()


def test_no_runtime_is_loaded_into_pytest_itself(project):
    project.add_case()
    project.write(
        "test_after.py",
        """\
        import sys

        def test_native_code_ran_elsewhere():
            assert not {"onnx", "onnxruntime", "ai_edge_litert"} & set(sys.modules)
        """,
    )
    run = project.pytest("--npu-target=630", "net.npu.yaml", "test_after.py")
    assert "4 passed" in run.output
