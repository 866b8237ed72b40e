"""Runs a whole lab on one machine: first the hub, then the heavy parts as they are installed."""

import argparse
import json
import os
import signal
import socket
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from local_label_studio import ROOT, USERNAME, LocalLabelStudio, Tls, answers, opener

from deixis import tls
from deixis.errors import ConflictError, DeixisError, UnavailableError
from deixis_agents.cli.supervisor import Process, Supervisor, spawn
from deixis_server.access.certificate import own_certificate, owners_token
from deixis_server.settings import Settings, load_settings

DEIXIS = [sys.executable, "-m", "deixis_server.cli"]
PROGRESS_EVERY_S = 10


def say(message: str) -> None:
    print(f"\033[1m==> {message}\033[0m" if sys.stdout.isatty() else f"==> {message}", flush=True)


class Lab:
    def __init__(self, settings: Settings, label_studio_port: int, demo: bool) -> None:
        self.settings = settings
        self.demo = demo
        self.token = owners_token(settings, made := own_certificate(settings))
        self.hub_url = settings.local_url
        data = settings.data_folder()
        served = None
        if made:
            served = Tls(settings.address, made.chain_file, made.key_file)
        elif settings.tls_cert:
            served = Tls(settings.address, settings.tls_cert, settings.tls_key)
        self.label_studio = LocalLabelStudio(
            data / "label-studio", label_studio_port, settings.bind_host, served
        )
        self.label_studio_link = f"{settings.public_url.rpartition(':')[0]}:{label_studio_port}"
        self.logs = data / "logs"
        self.logs.mkdir(exist_ok=True)
        self.environment = os.environ | {
            "DEIXIS_DATA": str(data),
            "DEIXIS_PORT": str(settings.port),
            "DEIXIS_ADDRESS": settings.address,
            "DEIXIS_PLAIN_HTTP": str(settings.plain_http),
            "DEIXIS_RIG": str(settings.rig.resolve()) if settings.rig else "",
            "DEIXIS_TLS_CERT": str(settings.tls_cert.resolve()) if settings.tls_cert else "",
            "DEIXIS_TLS_KEY": str(settings.tls_key.resolve()) if settings.tls_key else "",
            "DEIXIS_DATABASE_URL": settings.store_url(),
        }
        self.stopping = threading.Event()
        # The hub has a supervisor of its own, because it must stop after all other parts.
        self.hub_supervisor, self.parts = Supervisor(), Supervisor()
        self.worker: Process | None = None
        # What the dashboard shows for each part until the worker reports on it.
        self.reports: dict[str, tuple[str, str]] = {}

    def run(self) -> int:
        try:
            hub = self.hub_supervisor.run_once(self.start_hub)
            while not answers(f"{self.hub_url}/health"):
                if hub.poll() is not None or self.stopping.wait(0.2):
                    return hub.returncode or 0
            self.show_dashboard_link()
            self.hub_supervisor.keep_running("The hub", self.start_hub, hub)
            if self.demo:
                # It is no child of the hub, so that it goes on capturing if the hub dies.
                self.parts.keep_running("The simulated rig", self.start_rig)
            threading.Thread(target=self.add_heavy_parts, daemon=True).start()
            while not self.stopping.wait(1):
                self.publish_reports()
            return 0
        finally:
            say("Stopping")
            self.stopping.set()
            self.parts.stop()
            self.hub_supervisor.stop()  # Last, so that it can take the agents' last samples.

    def start_hub(self) -> Process:
        return self.deixis("serve", "--no-advice")

    def start_rig(self) -> Process:
        spool = str(self.settings.data_folder() / "demo-spool")
        return self.deixis(
            "simulate", "--hub", self.hub_url, "--spool", spool, DEIXIS_TOKEN=self.token
        )

    def start_worker(self) -> Process:
        self.worker = self.deixis("worker")
        return self.worker

    def show_dashboard_link(self) -> None:
        link = "" if self.settings.token else f"?token={quote(self.token)}"
        say(f"Ready to record: {self.settings.public_url}/{link}   (Ctrl-C stops everything)")

    def deixis(self, *arguments: str, **settings: str) -> Process:
        return spawn([*DEIXIS, *arguments], self.environment | settings)

    def publish_reports(self) -> None:
        for name, (state, message) in list(self.reports.items()):
            request = urllib.request.Request(
                f"{tls.secured(self.hub_url, self.token)}/api/v1/services/{name}",
                json.dumps({"state": state, "message": message}).encode(),
                {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
                method="PUT",
            )
            with suppress(OSError):  # The hub is restarting, and will get the next one.
                opener(self.token).open(request, timeout=2).close()

    def wait_showing(self, service: str, doing: str, is_done: Callable[[], bool]) -> None:
        say(doing)
        began = shown = time.monotonic()
        while not is_done():
            elapsed_s = time.monotonic() - began
            self.reports[service] = ("busy", f"{doing} ({elapsed_s:.0f} s)")
            if time.monotonic() - shown >= PROGRESS_EVERY_S:
                shown = time.monotonic()
                print(f"    {doing}: {elapsed_s:.0f} s", flush=True)
            if self.stopping.wait(0.5):
                raise SystemExit

    def install(self, service: str, doing: str, function: str) -> None:
        """Run a function of environment.sh at low priority, since a session may be recording."""
        path = self.logs / "install.log"
        command = ["nice", "bash", "-c", f"set -e; source ops/environment.sh; {function}"]
        with path.open("ab") as log:
            start = partial(spawn, command, os.environ, cwd=ROOT, stdout=log, stderr=log)
            process = self.parts.run_once(start)
        self.wait_showing(service, doing, lambda: process.poll() is not None)
        if process.returncode:
            raise UnavailableError(f"{doing} failed. See {path}, then start ops/run again.")

    def add_heavy_parts(self) -> None:
        self.reports["label_studio"] = ("busy", "Waiting for its turn to be installed")
        self.attempt("speech", self.add_speech)
        # From here on, the worker reports the state of speech recognition.
        self.reports.pop("speech", None)
        self.parts.keep_running("The worker", self.start_worker)
        if self.attempt("label_studio", self.add_label_studio):
            del self.reports["label_studio"]
            if self.worker and not self.settings.label_studio_url:
                self.worker.terminate()  # It comes back knowing Label Studio, and resumes its job.
        self.show_dashboard_link()

    def attempt(self, service: str, step: Callable[[], None]) -> bool:
        try:
            step()
        except DeixisError as error:
            say(f"{error} Recording is not affected.")
            self.reports[service] = ("failed", str(error))
            return False
        return True

    def add_speech(self) -> None:
        self.install("speech", "Installing speech recognition", "install_extra speech")

    def add_label_studio(self) -> None:
        self.install("label_studio", "Installing Label Studio's client", "install_extra annotation")
        if self.settings.label_studio_url:
            return
        self.install("label_studio", "Installing Label Studio", "install_label_studio")
        local = self.label_studio
        try:
            # Label Studio would silently take the next free port.
            socket.create_server((local.bind, local.port)).close()
        except OSError as error:
            raise ConflictError(
                f"Port {local.port} is taken. Choose another with --label-studio-port."
            ) from error

        def start() -> Process:
            with (self.logs / "label-studio.log").open("ab") as log:
                return local.start(log)

        process = self.parts.run_once(start)
        self.wait_showing(
            "label_studio",
            "Starting Label Studio",
            lambda: local.is_ready() or process.poll() is not None,
        )
        if process.poll() is not None:
            raise UnavailableError(f"Label Studio did not start. See {self.logs}/label-studio.log.")
        self.parts.keep_running("Label Studio", start, process)
        self.environment |= {
            "DEIXIS_LABEL_STUDIO_URL": local.url,
            "DEIXIS_LABEL_STUDIO_PUBLIC_URL": self.label_studio_link,
            "DEIXIS_LABEL_STUDIO_TOKEN": local.token,
            "DEIXIS_WEBHOOK_HUB_URL": self.settings.webhook_hub_url or self.hub_url,
        }
        # With DEIXIS_TOKEN set this may be a service, whose log must hold no secret.
        password = f"in {local.data / 'password'}" if self.settings.token else local.password
        say(f"Label Studio: {self.label_studio_link}  as {USERNAME}, password {password}")


def main() -> int:
    parser = argparse.ArgumentParser("ops/run", description=__doc__)
    parser.add_argument("--port", type=int)
    parser.add_argument("--data", type=Path, help="default: .local/data in the project's folder")
    parser.add_argument("--database-url", help="default: SQLite in --data")
    parser.add_argument("--address", help="this PC's address on the lab's network")
    parser.add_argument(
        "--plain-http",
        action="store_true",
        default=None,
        help="do not encrypt: for a closed network",
    )
    parser.add_argument("--rig", type=Path, help="a rig file; implies --no-demo")
    parser.add_argument("--no-demo", action="store_true", help="leave out the simulated rig")
    parser.add_argument("--label-studio-port", type=int, default=8421)
    flags = vars(parser.parse_args())
    os.chdir(os.environ.get("DEIXIS_CALLER_FOLDER", "."))
    flags["data"] = flags["data"] or os.environ.get("DEIXIS_DATA") or ROOT / ".local/data"
    no_demo, label_studio_port = flags.pop("no_demo"), flags.pop("label_studio_port")
    try:
        settings = load_settings(**flags)
        if answers(f"{settings.local_url}/health"):
            raise ConflictError(
                f"A hub is running on port {settings.port}. Stop it, or use --port."
            )
        lab = Lab(settings, label_studio_port, demo=not (no_demo or settings.rig))
    except DeixisError as error:
        sys.exit(f"ops/run: {error}")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: lab.stopping.set())
    return lab.run()


if __name__ == "__main__":
    sys.exit(main())
