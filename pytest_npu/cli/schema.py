"""`pytest-npu schema`"""

import argparse
import json

from pytest_npu.config.json_schema import case_schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=lambda _: print(json.dumps(case_schema(), indent=1)))
