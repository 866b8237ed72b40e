"""Stands in for AI2-THOR's Unity, as a build on named pipes or as the Editor on HTTP.

Usage: main.py FOLDER ROOMS [--editor PORT] [Unity's flags]. tests/support/stand_in.py lists the
faults, which are read from FOLDER before each action.
"""

import json
import os
import signal
import socket
import struct
import sys
import time
from pathlib import Path

import msgpack
import numpy as np
from drawing import BACKGROUND, colour, trace
from world import RefusalError, World, vector

FOLDER, ROOMS = map(Path, sys.argv[1:3])
FAR = 20.0
FIELDS = {
    "image": 4,
    "image_depth": 5,
    "image_ids": 9,
    "image-thirdParty-camera": 10,
    "image_thirdParty_depth": 12,
    "image_thirdParty_image_ids": 14,
}


def flag(name, default):
    return int(sys.argv[sys.argv.index(name) + 1]) if name in sys.argv else default


def faults():
    return json.loads((FOLDER / "faults.json").read_text())


def note(**entry):
    with (FOLDER / "log").open("a") as log:
        log.write(json.dumps({"pid": os.getpid(), **entry}) + "\n")


def place(camera):
    return camera["position"], camera["rotation"]


def fail_at(moment):
    if faults().get("exit") == moment:
        sys.exit("Failed to create an OpenGL context")
    if faults().get("die") == moment:
        os.kill(os.getpid(), signal.SIGKILL)
    while faults().get("hang") == moment:
        signal.pause()


class Pipes:
    def __init__(self):
        self.out = Path(os.environ["AI2THOR_FIFO_SERVER_PIPE_PATH"]).open("wb")  # noqa: SIM115
        self.incoming = None

    def exchange(self, metadata, images):
        fields = [(1, msgpack.packb(metadata)), *((FIELDS[name], raw) for name, raw in images)]
        if faults().get("garble") == metadata["agents"][0]["lastAction"]:
            fields.insert(0, (77, b"?"))
        for kind, body in [*fields, (255, b"")]:
            self.out.write(struct.pack("!BI", kind, len(body)) + body)
        self.out.flush()
        if not self.incoming:
            self.incoming = Path(os.environ["AI2THOR_FIFO_CLIENT_PIPE_PATH"]).open("rb")  # noqa: SIM115
        # Like Unity, it does not leave because the other side has.
        while not (header := self.incoming.read(5)):
            signal.pause()
        return json.loads(self.incoming.read(struct.unpack("!BI", header)[1] + 5)[:-5])


class Http:
    """One socket for a scene, whatever the server says of closing it."""

    def __init__(self, port):
        self.port, self.socket, self.old = port, None, []

    def exchange(self, metadata, images):
        if self.socket is None or metadata["agents"][0]["lastAction"] == "Reset":
            # Unity leaves the last scene's to its garbage collector.
            self.old = [self.socket] if len(self.old) == 0 else []
            self.socket = self._connect()
        returned = [metadata["agents"][0].pop("actionReturn")]
        texts = {
            "metadata": json.dumps(metadata),
            "actionReturns": json.dumps(returned),
            "token": "",
        }
        parts = [
            (f'name="{name}"; filename="{name}.dat"', "application/octet-stream", raw)
            for name, raw in images
        ]
        parts += [
            (f'name="{n}"', 'text/plain; charset="utf-8"', t.encode()) for n, t in texts.items()
        ]
        boundary, body = "xXthe0standXin0boundaryXx", b""
        for names, kind, raw in parts:
            body += f"\r\n--{boundary}\r\nContent-Type: {kind}\r\n".encode()
            body += f"Content-disposition: form-data; {names}\r\n\r\n".encode() + raw
        body += f"\r\n--{boundary}--\r\n".encode()
        head = f"POST /train HTTP/1.1\r\nContent-Length: {len(body)}\r\n"
        head += f'Content-Type: multipart/form-data; boundary="{boundary}"\r\n\r\n'
        self.socket.sendall(head.encode() + body)
        with self.socket.makefile("rb") as reply:
            size = 0
            while (line := reply.readline()) != b"\r\n":
                if not line:
                    sys.exit("0 bytes received attempting to read header - connection closed")
                if line.lower().startswith(b"content-length:"):
                    size = int(line.split(b":")[1])
            return json.loads(reply.read(size))

    def _connect(self):
        """As a person would press Play again."""
        while True:
            try:
                return socket.create_connection(("127.0.0.1", self.port))
            except ConnectionRefusedError:
                time.sleep(0.05)


class Unity:
    def __init__(self):
        self.scenes = sorted(path.stem for path in ROOMS.glob("*.json"))
        self.size = (flag("-screen-width", 320), flag("-screen-height", 200))
        self.near = faults().get("near", 0.01)
        self.done = set()
        self.load(self.scenes[0])

    def load(self, scene):
        self.scene, self.layers = scene, False
        self.world = World(ROOMS / f"{scene}.json", faults())

    def act(self, action, sequenceId, **given):  # noqa: N803
        """What the action returns."""
        match action:
            case "GetScenesInBuild":
                return [*self.scenes, "Procedural"]
            case "Reset":
                self.load(given["sceneName"])
            case "ChangeResolution":
                self.size = (given["x"], given["y"])
            case "ChangeQuality":
                pass
            case "Initialize":
                assert given["makeAgentsVisible"] is False
                self.layers = given.get("renderDepthImage") and given["renderInstanceSegmentation"]
                return {"cameraNearPlane": self.near, "cameraFarPlane": FAR}
            case _:
                self.world.fall()
                getattr(self.world, action)(**given)
        return None

    def sight(self):
        return self.world.solids(), [dict(camera) for camera in self.world.cameras]

    def images(self, solids, cameras):
        own = {"position": self.world.eye, "rotation": vector((0, 0, 0)), "fieldOfView": 90}
        images = self._draw(solids, cameras, own, list(FIELDS)[:3], 1)
        for camera in cameras:
            images += self._draw(
                solids, cameras, camera, list(FIELDS)[3:], faults().get("third_depth", 1)
            )
        return [] if faults().get("blind") else images

    def _draw(self, solids, cameras, camera, names, depth_scale):
        def traced(fov):
            # To save time, the agent's camera sees only while there is another at its place.
            if all(place(other) != place(camera) for other in cameras):
                return np.full(self.size[::-1], FAR), np.full(self.size[::-1], -1)
            return trace(solids, camera["position"], camera["rotation"], fov, *self.size, FAR)

        depth, hit = traced(camera["fieldOfView"])
        shades = [[255 * solid.shade] * 3 for solid in solids]
        frames = [np.array([*shades, (150, 200, 250)], np.uint8)[hit]]
        if self.layers:
            # These two passes have copies of the camera, made when it was added.
            if camera.get("firstFieldOfView", 90) != camera["fieldOfView"]:
                depth, hit = traced(camera["firstFieldOfView"])
            colours = [[*colour(solid.tag), 255] for solid in solids]
            frames.append((depth * (FAR - self.near) / FAR * depth_scale).astype("<f4"))
            frames.append(np.array([*colours, (*BACKGROUND, 255)], np.uint8)[hit])
        if "ChangeQuality" in self.done:
            frames[0] = np.dstack([frames[0], np.full(hit.shape, 255, np.uint8)])
        return [(name, frame[::-1].tobytes()) for name, frame in zip(names, frames, strict=False)]

    def metadata(self, sequence, outcome):
        world = self.world
        agent = {
            "screenWidth": self.size[0],
            "screenHeight": self.size[1],
            "sceneName": self.scene,
            "objects": world.objects(),
            "thirdPartyCameras": world.cameras,
            "colors": [{"name": tag, "color": colour(tag)} for tag in world.table()],
            "depthFormat": "Meters",
            "agent": {"rotation": vector((0, 0, 0)), "cameraHorizon": 0.0},
            "cameraPosition": world.eye,
            "fov": 90.0,
            "lastAction": "",
            "lastActionSuccess": "errorMessage" not in outcome,
            "errorCode": None,
            "errorMessage": "",
            "actionReturn": None,
        }
        return {"agents": [agent | outcome], "sequenceId": sequence, "activeAgentId": 0}

    def run(self, link):
        sequence, outcome, sight = 0, {}, self.sight()
        while True:
            action = link.exchange(self.metadata(sequence, outcome), self.images(*sight))
            name, sequence = action["action"], action["sequenceId"]
            note(action=name)
            fail_at(name)
            self.done.add(name)
            self.world.faults = faults()
            before, outcome = self.sight(), {"lastAction": name}
            try:
                if faults().get("lacks") == name:
                    outcome |= {"errorCode": "InvalidAction", "errorMessage": "Invalid action"}
                elif faults().get("ignores") != name:
                    outcome["actionReturn"] = self.act(**action)
            except RefusalError as refusal:
                outcome["errorMessage"] = str(refusal)
            # What these change is in the next picture only.
            late = name in ("SetObjectPoses", "DisableObject", "UpdateThirdPartyCamera")
            sight = before if late else self.sight()


if __name__ == "__main__":
    note(started=sys.argv[3:], display=os.environ.get("DISPLAY"), variables=list(os.environ))
    fail_at("start")
    Unity().run(Http(flag("--editor", 0)) if "--editor" in sys.argv else Pipes())
