from tests.support.processes import until

KINDS = ("head_pose", "gaze", "face", "scene_frame", "object_moves")


def run_on(app, frames=30):
    """The number of a frame that has been rendered since."""
    goal = app.frame_count() + frames
    until(lambda: app.frame_count() >= goal)
    return goal


def problems(hub):
    return " ".join(hub.get("/rig")["alarms"])
