"""A room from real metadata, and AI2-THOR's actions on it, as its C# has them."""

# ruff: noqa: N802, N803

import json

import numpy as np
from drawing import SIGNS, Solid, turn, xyz

# THOR's order of an oriented box's corners.
CORNERS = np.array(
    [[x, y, z] for y in (-1, 1) for x, z in ((1, 1), (-1, 1), (-1, -1), (1, -1))], float
)
FALL_M = 0.1


class RefusalError(Exception):
    pass


def vector(values):
    return dict(zip("xyz", map(float, values), strict=True))


class Thing:
    def __init__(self, listed):
        self.listed = listed
        self.active, self.kinematic, self.falling = True, False, False
        self.movable = listed["pickupable"] or listed["moveable"]
        # What its pixels are coloured by.
        self.tag = listed["objectId"]
        aligned = listed["axisAlignedBoundingBox"]
        centre, edges = xyz(aligned["center"]), np.eye(3)
        self._half = xyz(aligned["size"]) / 2
        if listed["objectOrientedBoundingBox"]:
            c = np.array(listed["objectOrientedBoundingBox"]["cornerPoints"])
            centre, edges = c.mean(axis=0), np.array([c[0] - c[1], c[4] - c[0], c[0] - c[3]]).T
            self._half = np.linalg.norm(edges, axis=0) / 2
            edges = edges / (2 * self._half)
        back = turn(listed["rotation"]).T
        self._centre, self._axes = back @ (centre - xyz(listed["position"])), back @ edges

    def solid(self):
        listed, facing = self.listed, turn(self.listed["rotation"])
        centre = xyz(listed["position"]) + facing @ self._centre
        shade = 0.4 + 0.3 * listed["isToggled"] + 0.3 * listed["openness"]
        return Solid(self.tag, centre, facing @ self._axes, self._half, shade)

    def put(self, position, rotation):
        self.listed |= {"position": vector(xyz(position)), "rotation": vector(xyz(rotation) % 360)}
        solid = self.solid()
        corners = solid.centre + (CORNERS * solid.half) @ solid.axes.T
        size = np.ptp(corners, axis=0)
        self.listed["objectOrientedBoundingBox"] = {"cornerPoints": corners.tolist()}
        self.listed["axisAlignedBoundingBox"] = {
            "center": vector(solid.centre),
            "size": vector(size),
            "cornerPoints": (solid.centre + SIGNS * size / 2).tolist(),
        }


class World:
    """Its public methods in CamelCase are the actions."""

    def __init__(self, path, faults):
        self.faults = faults
        self.things = [Thing(each) for each in json.loads(path.read_text()).values()]
        self.first_tags = [thing.tag for thing in self.things]
        for thing in self.things:
            if thing.listed["objectType"] in faults.get("renamed", ()):
                thing.listed["name"] += "_new"
        self.cameras = []
        furniture = [each for each in self.things if each.listed["objectType"] != "Floor"]
        corners = np.concatenate([each.solid().corners() for each in furniture])
        low, high = corners.min(axis=0) - 0.2, corners.max(axis=0) + 0.2
        middle = (low + high) / 2
        self.eye = vector((middle[0], 1.576, middle[2]))
        self.walls = []
        for axis, side, outward in ((0, low, -1), (0, high, 1), (2, low, -1), (2, high, 1)):
            centre, half = np.array([middle[0], 1.5, middle[2]]), (high - low) / 2 + 0.1
            centre[axis], half[axis], half[1] = side[axis] + outward * 0.05, 0.05, 1.5
            self.walls.append(Solid("Wall|{}|{}|{}".format(*centre), centre, np.eye(3), half))

    def active(self):
        return [thing for thing in self.things if thing.active]

    def solids(self):
        return [thing.solid() for thing in self.active()] + self.walls

    def table(self):
        stale = self.faults.get("colours") in ("stale", "stale_table")
        tags = self.first_tags if stale else [thing.tag for thing in self.active()]
        tags = [*tags, *(wall.tag for wall in self.walls)]
        tags += sorted({tag.partition("|")[0] for tag in tags})
        return [tag for tag in tags if tag.partition("|")[0] != self.faults.get("unlisted")]

    def objects(self):
        for thing in self.active():
            distance = float(np.linalg.norm(xyz(thing.listed["position"]) - xyz(self.eye)))
            thing.listed |= {"distance": distance, "visible": distance < 1.5}
        return [thing.listed for thing in self.active()]

    def fall(self):
        """One frame of physics."""
        for thing in self.things:
            if thing.falling and not thing.kinematic:
                above_m = thing.solid().corners()[:, 1].min()
                down = [0, above_m if above_m <= FALL_M else FALL_M, 0]
                thing.put(vector(xyz(thing.listed["position"]) - down), thing.listed["rotation"])
                thing.falling = above_m > FALL_M

    def _find(self, object_id, able=None):
        found = [thing for thing in self.active() if thing.listed["objectId"] == object_id]
        if not found:
            raise RefusalError(f"Cannot find object with id {object_id}")
        if able and (not found[0].listed[able] or self.faults.get("stuck")):
            raise RefusalError(f"{object_id} is not {able}")
        return found[0]

    def _regenerate_ids(self):
        renamed = {}
        for thing in self.active():
            listed = thing.listed
            new = "|".join(
                [listed["objectType"], *(f"{n:+06.2f}" for n in xyz(listed["position"]))]
            )
            renamed[listed["objectId"]] = new
            listed["objectId"] = new
        for thing in self.active():
            parents = thing.listed["parentReceptacles"]
            thing.listed["parentReceptacles"] = parents and [renamed.get(p, p) for p in parents]
            if self.faults.get("colours") != "stale":
                thing.tag = thing.listed["objectId"]

    def Pass(self):
        pass

    def SetObjectPoses(self, objectPoses, placeStationary=True):
        movable = {thing.listed["name"]: thing for thing in self.active() if thing.movable}
        names = [pose["objectName"] for pose in objectPoses]
        assert len(set(names)) == len(names), "Unity would clone these"
        for thing in movable.values():
            thing.active = thing.listed["name"] in names
        for pose in objectPoses:
            if thing := movable.get(pose["objectName"]):
                thing.put(pose["position"], pose["rotation"])
                thing.kinematic, thing.falling = placeStationary, True
        self._regenerate_ids()
        if unknown := set(names) - set(movable):
            raise RefusalError(f"No Pickupable or Moveable object of name {min(unknown)} found")

    def TeleportObject(self, objectId, position, rotation, forceAction=False, forceKinematic=False):
        thing = self._find(objectId)
        thing.put(position, rotation)
        thing.kinematic, thing.falling = forceKinematic, True
        thing.listed["parentReceptacles"] = None
        for other in self.things:
            if other.movable and objectId in (other.listed["parentReceptacles"] or ()):
                other.listed["parentReceptacles"], other.falling = None, True

    def DisableObject(self, objectId):
        self._find(objectId).active = False

    def _reach(self, object_id, able, forced):
        thing = self._find(object_id, able)
        if not (forced or thing.listed["visible"]):
            raise RefusalError("Target object not found within the specified visibility.")
        return thing.listed

    def OpenObject(self, objectId, openness=1.0, forceAction=False):
        listed = self._reach(objectId, "openable", forceAction)
        listed |= {"openness": openness, "isOpen": openness > 0}

    def CloseObject(self, objectId, forceAction=False):
        self.OpenObject(objectId, 0.0, forceAction)

    def ToggleObjectOn(self, objectId, forceAction=False):
        self._reach(objectId, "toggleable", forceAction)["isToggled"] = True

    def ToggleObjectOff(self, objectId, forceAction=False):
        self._reach(objectId, "toggleable", forceAction)["isToggled"] = False

    def AddThirdPartyCamera(self, position, rotation, fieldOfView=90):
        camera = {"thirdPartyCameraId": len(self.cameras), "firstFieldOfView": fieldOfView}
        self.cameras.append(camera)
        self.UpdateThirdPartyCamera(len(self.cameras) - 1, position, rotation, fieldOfView)

    def UpdateThirdPartyCamera(self, thirdPartyCameraId, position, rotation, fieldOfView=None):
        camera = self.cameras[thirdPartyCameraId]
        camera["position"], camera["rotation"] = vector(xyz(position)), vector(xyz(rotation))
        camera["rotation"]["z"] *= self.faults.get("roll", 1)
        camera["fieldOfView"] = fieldOfView or camera["fieldOfView"]
