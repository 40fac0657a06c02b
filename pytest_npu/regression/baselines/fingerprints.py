"""Fingerprints of a case's settings, which do not depend on the checkout's path."""

import json
from collections.abc import Mapping
from typing import Any

from pytest_npu.config.case import Variant
from pytest_npu.config.schema import WHERE_DATA_IS
from pytest_npu.config.targets import Profile
from pytest_npu.digests import digest_of
from pytest_npu.results import Measurement, Result


def settings_fingerprints(
    variant: Variant, target: Profile, result: Result, measured: Measurement
) -> dict[str, str]:
    """Digests of the settings. Defaults are left out, so a key added later changes none."""
    settings = variant.settings
    cut = settings.model.model_dump(exclude={"path"}, exclude_defaults=True)
    scoring = settings.evaluation.model_dump(exclude=WHERE_DATA_IS, exclude_defaults=True)
    options: list[object] = [result.options, settings.options.get(result.toolchain, {}), cut]
    if result.stage != "convert":
        options.append(list(settings.quantization.layers))  # the later pattern wins
    facts: Mapping[str, Any] = {
        "preprocess": settings.preprocess and settings.preprocess.model_dump(exclude_defaults=True),
        "scoring": scoring,
        "hooks": measured.hooks_digest,
        "options": options,
        "target": target.model_dump(
            mode="json", include={"facts", "vendor_settings"}, exclude_defaults=True
        ),
    }
    folder = json.dumps(f"{variant.folder.absolute()}/")[1:-1]
    return {
        name: digest_of(json.dumps(value, sort_keys=True).replace(folder, ""))
        for name, value in facts.items()
        if value
    }
