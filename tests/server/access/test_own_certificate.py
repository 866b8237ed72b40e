"""A hub with a lab address, set up by the README's steps. It listens on loopback alone."""

import hashlib
import shutil
import socket
import ssl
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import pytest
from local_label_studio import USERNAME, LocalLabelStudio, Tls
from websockets.client import ClientProtocol
from websockets.sync.client import connect
from websockets.uri import parse_uri

import deixis as client
from deixis import tls, wire
from deixis.errors import BadInputError, DeixisError
from deixis_agents.simulators.motive import SimulatedMotive
from deixis_server.access.certificate import own_certificate
from deixis_server.settings import Settings
from tests.support.access import bearing
from tests.support.motives import NoiseStage
from tests.support.processes import DEIXIS, TOKEN, Processes, deixis, free_port, running, until

ADDRESS, OTHER_PC = "hub.localhost", "127.0.0.3"


class Network:
    """What passes through reaches the hub as if from another PC, and is kept in `seen`."""

    def __init__(self, port):
        self.seen = bytearray()
        self._port, self._listener = port, socket.create_server(("127.0.0.2", 0))
        self.address = f"127.0.0.2:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._connect, args=(near,), daemon=True).start()

    def _connect(self, near):
        with near, socket.create_connection(("127.0.0.1", self._port), None, (OTHER_PC, 0)) as far:
            (back := threading.Thread(target=self._pass, args=(far, near), daemon=True)).start()
            self._pass(near, far)
            back.join()

    def _pass(self, source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                self.seen += data
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    data, port = tmp_path_factory.mktemp("lab"), free_port()
    flags = ["--port", port, "--data", data, "--address", ADDRESS]
    with closing(Processes()) as processes:
        processes.fork(DEIXIS, "serve", *flags, DEIXIS_BIND="127.0.0.1", DEIXIS_TOKEN="")
        on_its_pc = {"DEIXIS_DATA": str(data), "DEIXIS_PORT": str(port), "DEIXIS_TOKEN": ""}

        def issue(name, role):
            return deixis("tokens", "add", name, "--role", role, **on_its_pc).stdout.strip()

        def answers():
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/health").is_success

        until(answers)
        yield SimpleNamespace(data=data, port=port, issue=issue, token=(data / "token").read_text())


@pytest.fixture
def network(lab):
    with closing(Network(lab.port)) as passing:
        yield passing


def test_a_pc_needs_only_its_token_and_one_set_up_the_old_way_loses_nothing(
    lab, network, processes, tmp_path, capfd
):
    token, stage, printed = lab.issue("mocap-pc", "agent"), NoiseStage(), []
    admin = client.Client(f"http://127.0.0.1:{lab.port}", lab.token)
    with running(SimulatedMotive(stage)) as motive:
        flags = ["--server", "127.0.0.1", "--command-port", motive.command_port, "--unicast"]
        flags += ["--hub", f"http://{network.address}", "--spool", tmp_path / "spool"]
        old = processes.fork(DEIXIS, "agent", "natnet", *flags, DEIXIS_TOKEN=TOKEN)
        until(lambda: printed.extend(capfd.readouterr()) or tls.UPGRADE_STEP in "".join(printed))
        session = "/sessions/" + admin.request("POST", "/sessions", {"name": "Hush"})["id"]

        def spooled():
            return sum(path.stat().st_size for path in (tmp_path / "spool").rglob("*.*"))

        before = spooled()
        until(lambda: spooled() > before + 200_000)
        old.terminate()
        old.wait()
        stopped_ns = admin.request("GET", "/rig")["recording"]["elapsed_s"] * 1e9
        network.seen.clear()
        processes.fork(DEIXIS, "agent", "natnet", *flags, DEIXIS_TOKEN=token)
        until(lambda: any(each["live"] for each in admin.request("GET", "/rig")["streams"]))
        admin.request("POST", f"{session}/stop")
        until(lambda: admin.request("GET", session)["state"] == "complete")
    reader = client.Client(network.address, lab.issue("ana", "researcher"))
    skeleton = next(iter(reader.session("Hush").read_all().values()))
    assert (skeleton.time_ns < stopped_ns).sum() > 10
    assert len(network.seen) > 10_000
    assert [word for word in (b"deixis_", b"Hush", b"HTTP/1.1") if word in network.seen] == []


def test_a_half_closed_socket_does_not_cut_off_an_agent_with_a_backlog(lab):
    """A browser or agent that has gone to sleep never answers the hub's end of the encryption."""
    trust, url = tls.trust(lab.token), f"wss://127.0.0.1:{lab.port}{wire.AGENT_PATH}"
    leaving = ClientProtocol(parse_uri(url))
    (request := leaving.connect()).headers.update(bearing(lab.token))
    with trust.wrap_socket(socket.create_connection(("127.0.0.1", lab.port))) as asleep:
        asleep.sendall(request.serialize())
        leaving.receive_data(asleep.recv(2**16))
        leaving.send_close()
        asleep.sendall(b"".join(leaving.data_to_send()))
        while asleep.recv(2**16):
            pass
        with connect(url, ssl=trust, additional_headers=bearing(lab.token)) as agent:
            hello = wire.Hello(protocol=wire.PROTOCOL_VERSION, agent="late", run="a" * 16)
            agent.send(hello.model_dump_json() + " " * 200_000)
            assert isinstance(wire.parse_hub_message(agent.recv()), wire.Welcome)


def test_a_client_that_is_set_up_the_old_way_is_told_the_step(lab, network):
    for scheme in ("http", "https"):
        with pytest.raises(DeixisError, match=r"ake a new token .*on the hub's Access page"):
            client.Client(f"{scheme}://{network.address}", TOKEN).sessions()


def test_a_token_is_not_sent_to_a_hub_with_another_key(lab, network, processes, tmp_path, capfd):
    wrong, printed = tls.with_fingerprint(lab.token, "0" * 32), []
    with pytest.raises(DeixisError, match="not the one that the token names"):
        client.Client(network.address, wrong).sessions()
    flags = ["--hub", network.address, "--spool", tmp_path, "--unicast"]
    flags += ["--server", "127.0.0.1", "--command-port", free_port()]
    agent = processes.fork(DEIXIS, "agent", "natnet", *flags, DEIXIS_TOKEN=wrong)
    until(lambda: printed.extend(capfd.readouterr()) or "token names" in "".join(printed))
    assert agent.poll() is None


def test_a_browser_gets_instructions_and_a_certificate_that_verifies(lab, network):
    plain = f"http://{network.address}"
    for path, status in (("/trust", 200), (f"/review?token={lab.token}", 426)):
        reply = httpx.get(plain + path)
        assert (reply.status_code, "deixis-hub.cer" in reply.text) == (status, True)
        assert "set-cookie" not in reply.headers
    assert httpx.get(f"{plain}/media/clips/a.wav").status_code == 426
    authority = httpx.get(f"{plain}/deixis-hub.cer").content
    kept = own_certificate(Settings(data=lab.data, address=ADDRESS))
    assert hashlib.sha256(authority).hexdigest() == kept.authority_sha256
    strict = ssl.create_default_context(cadata=authority)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with httpx.Client(verify=strict) as browser:
        named = {"sni_hostname": ADDRESS}
        reply = browser.get(f"https://{network.address}/?token={lab.token}", extensions=named)
    assert ["; Secure" in each for each in reply.headers.get_list("set-cookie")] == [True, True]


def test_tokens_outlast_a_new_address_and_a_renewal(lab, tmp_path):
    shutil.copytree(lab.data / "tls", tmp_path / "tls")

    def made(address, days=0):
        now = datetime.now(UTC) + timedelta(days=days)
        return own_certificate(Settings(data=tmp_path, address=address), now)

    all_four = [made(ADDRESS), made(ADDRESS, 700), made(ADDRESS, 800), made("192.168.1.10", 800)]
    first, kept, renewed, moved = (each.authority_sha256 for each in all_four)
    assert first == kept != renewed != moved
    assert {lab.token[-32:]} == {each.fingerprint for each in all_four}
    assert (tmp_path / "tls/hub.key").stat().st_mode & 0o077 == 0
    (tmp_path / "tls/hub.key").write_text("damaged")
    with pytest.raises(BadInputError, match="Delete it to get a new key"):
        made(ADDRESS)


@pytest.mark.long
@pytest.mark.timeout(600)
def test_label_studio_is_served_with_the_hubs_certificate(label_studio_data, tmp_path):
    made = own_certificate(Settings(data=tmp_path, address=ADDRESS))
    data = shutil.copytree(label_studio_data, tmp_path / "label-studio")
    local = LocalLabelStudio(data, free_port(), tls=Tls(ADDRESS, made.chain_file, made.key_file))
    verify = ssl.create_default_context(cadata=made.authority_der)
    with (
        (tmp_path / "log").open("wb") as log,
        local.start(log) as process,
        closing(Network(local.port)) as network,
        httpx.Client(base_url=f"https://{network.address}", verify=verify, timeout=120) as browser,
    ):
        try:
            until(local.is_ready, timeout_s=500)
            named = {"extensions": {"sni_hostname": ADDRESS}}
            browser.get("/user/login/", **named)
            form = {"email": USERNAME, "password": local.password}
            form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
            origin = {"Origin": f"https://{network.address}"}
            browser.post("/user/login/", data=form, headers=origin, **named)
            assert browser.get("/api/current-user/whoami", **named).json()["email"] == USERNAME
            assert local.password.encode() not in network.seen
            plain = httpx.get(f"http://{network.address}/projects/1?a=b", headers=bearing(TOKEN))
            assert plain.headers["location"] == f"https://{ADDRESS}:{local.port}/projects/1?a=b"
        finally:
            process.kill()
