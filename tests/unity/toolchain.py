"""Compiles the package as Unity would, assembly by assembly, and runs the harness on it."""

import json
import os
import queue
import shutil
import subprocess
import threading
from pathlib import Path

from tests.support.processes import environment

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PACKAGE = ROOT / "unity_bridge" / "Runtime"
OLDEST_EDITOR = ("UNITY_EDITOR",)
NEWEST_ON_QUEST = (
    "UNITY_ANDROID",
    *(f"UNITY_{v}_OR_NEWER" for v in ("2021_2", "2022_3", "6000_0")),
)

_QUIET = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_EnableDiagnostics": "0"}
_RUNTIME = {"name": "Microsoft.NETCore.App", "version": "8.0.0"}


def find_dotnet():
    """The program and its newest SDK, or None."""
    for program in (ROOT / ".local/dotnet/lib/dotnet/dotnet", shutil.which("dotnet")):
        home = Path(program or os.devnull).resolve().parent
        if sdks := sorted(home.glob("sdk/*/Roslyn/bincore/csc.dll")):
            return home / "dotnet", sdks[-1].parents[2]
    return None


class Build:
    def __init__(self, dotnet, sdk, folder):
        self.dotnet, self.sdk, self.folder = dotnet, sdk, folder

    def compile(self, name, sources, references=(), defines=(), target="library"):
        flags = [
            "-nologo",
            "-noconfig",
            "-nostdlib",
            "-langversion:8.0",
            "-warnaserror",
            "-optimize",
        ]
        flags += [f"-target:{target}", f"-out:{self.folder / name}.dll"]
        flags += [f"-r:{self.sdk / 'ref/netstandard.dll'}"]
        flags += [f"-r:{self.folder / each}.dll" for each in references]
        flags += [f"-define:{each}" for each in defines]
        result = subprocess.run(
            [self.dotnet, self.sdk / "Roslyn/bincore/csc.dll", *flags, *sources.rglob("*.cs")],
            env=environment(**_QUIET),
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr

    def assembly(self, folder, defines):
        """With the references that its asmdef gives it, and no others."""
        (path,) = (PACKAGE / folder).glob("*.asmdef")
        asmdef = json.loads(path.read_text())
        engine = [] if asmdef.get("noEngineReferences") else ["UnityEngine"]
        self.compile(asmdef["name"], path.parent, asmdef.get("references", []) + engine, defines)

    def everything(self):
        self.compile("UnityEngine", HERE / "stubs/UnityEngine")
        self.compile("Oculus.VR", HERE / "stubs/Oculus", ["UnityEngine"])
        for folder in ("Core", "Components", "QuestPro"):
            self.assembly(folder, NEWEST_ON_QUEST)
        built = [path.stem for path in self.folder.glob("*.dll")]
        self.compile("Harness", HERE / "harness", built, target="exe")
        options = {"runtimeOptions": {"framework": _RUNTIME, "rollForward": "Major"}}
        (self.folder / "Harness.runtimeconfig.json").write_text(json.dumps(options))
        return self


class HarnessError(Exception):
    pass


class Harness:
    """`harness.look(euler=...)` calls Look. Unity's console gathers in `log`."""

    def __init__(self, build, mode, culture, **settings):
        # conda-forge keeps ICU, without which there are no locales, two folders up.
        libraries = build.dotnet.parents[1]
        icu = {"LD_LIBRARY_PATH": str(libraries)} if any(libraries.glob("libicuuc.*")) else {}
        self.process = subprocess.Popen(
            [build.dotnet, build.folder / "Harness.dll", mode, culture],
            env=environment(**_QUIET, **icu, **settings),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self.log, self._answers = [], queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        assert self._answers.get() == {"half": "0,5" if culture == "sv-SE" else "0.5"}

    def __getattr__(self, method):
        def call(**arguments):
            arguments["do"] = method.title().replace("_", "")
            print(json.dumps(arguments), file=self.process.stdin, flush=True)
            if "error" in (answer := self._answers.get()):
                raise HarnessError(answer["error"])
            return answer.get("answer")

        return call

    def said(self, words):
        return [line for line in self.log if words in line]

    def quit(self):
        self.process.stdin.close()
        assert self.process.wait() == 0
        self._reader.join()

    def kill(self):
        self.process.kill()
        self._reader.join()
        self.process.__exit__(None, None, None)

    def _read(self):
        for line in self.process.stdout:
            if "log" in (message := json.loads(line)):
                print(message["log"])
                self.log.append(message["log"])
            else:
                self._answers.put(message)
        self._answers.put({"error": "The harness has exited."})
