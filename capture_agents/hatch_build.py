"""Puts our other packages that the agents need into their wheel, since no index has them."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PACKAGES = {"deixis": "core", "deixis_thor": "unity_bridge"}


class IncludeSiblingPackages(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        for package, folder in _PACKAGES.items():
            # An unpacked sdist holds the copy that this hook put into it.
            source = root if (root / "PKG-INFO").exists() else root.parent / folder
            build_data["force_include"][str(source / package)] = package
