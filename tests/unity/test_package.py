import json
import re

from tests.unity.toolchain import OLDEST_EDITOR, PACKAGE, Build


def test_everything_has_a_meta_file_with_a_guid_of_its_own():
    """Unity ignores a file without one in a package from git."""
    metas = set(PACKAGE.rglob("*.meta"))
    assert metas == {p.with_name(f"{p.name}.meta") for p in set(PACKAGE.rglob("*")) - metas}
    guids = {re.search(r"^guid: ([0-9a-f]{32})$", meta.read_text(), re.M)[1] for meta in metas}
    assert len(guids) == len(metas)
    assert json.loads((PACKAGE / "package.json").read_text())["unity"] == "2020.3"


def test_the_components_compile_for_the_oldest_editor_too(build, tmp_path):
    for name in ("UnityEngine", "Oculus.VR", "Deixis.Core"):
        (tmp_path / f"{name}.dll").symlink_to(build.folder / f"{name}.dll")
    oldest = Build(build.dotnet, build.sdk, tmp_path)
    for folder in ("Components", "QuestPro"):
        oldest.assembly(folder, OLDEST_EDITOR)
    assert b"GetVertexBuffer" in (build.folder / "Deixis.Components.dll").read_bytes()
    assert b"GetVertexBuffer" not in (tmp_path / "Deixis.Components.dll").read_bytes()
