"""How simulated people talk, look and point. These were fixed before the ranker was tuned.

Changing one changes the measure, and the figures in docs/referents.md with it. A pair is a range
that is drawn from evenly. An error in degrees is the mean angle between two directions.
"""

# Talk. The categories and the speakers have MM-Conv's shares.
CATEGORIES = {"full": 0.37, "partitive": 0.14, "pronominal": 0.49}
INTERLOCUTOR = 0.27
MEANS_THE_LAST = {"full": 0.2, "partitive": 0.7, "pronominal": 0.6}
# Of the others. The rest mean an object of a kind drawn evenly, a pen as often as a sofa.
MEANS_AN_EARLIER = {"main": 0.2, "interlocutor": 0.7}
PLURAL_WHERE_POSSIBLE = 0.35
WALKS_TO_A_NEW_ONE = 0.35
NOT_IN_THE_ROOM = 0.04
UNKNOWN_NOUN = 0.15
WITH_ADJECTIVE = 0.3
WITH_ITS_SUPPORT = 0.2
GOES_ON_WITHOUT_A_PAUSE = 0.3
WORD_S = (0.2, 0.36)
PAUSE_S = (0.3, 1.3)
WALK_S = 2.0
FURTHEST_M = 3.5
WIDEST_DEG = 75

# Gaze. Averaging over a look removes only the white noise, which comes on top of the error.
GAZE_ERROR_DEG = 3
GAZE_DRIFT_SHARE, GAZE_DRIFT_S = 0.75, 20
GAZE_WHITE_DEG = 0.5
LEAD_S = (0.2, 0.8)
LOOK_S = (0.5, 1.3)
FIXATION_S = (0.2, 0.45)
STRAY = 0.3
STRAY_SPREAD_DEG = 30
# Of those that are not pointed at: a repeated pronoun, and any other reference.
UNLOOKED_REPEAT, UNLOOKED = 0.25, 0.05
# Between looks. Otherwise they rest their eyes on what was last talked about.
AT_THE_PARTNER = 0.6
LISTENER_FOLLOWS, LISTENER_LAG_S = 0.7, (0.3, 1.0)
BLINK_S, BLINK_EVERY_S = 0.15, 4

# The head goes only part of the way that the eyes go from the trunk, and late.
HEAD_YAW_GAIN, HEAD_PITCH_GAIN = 0.7, 0.6
HEAD_LAG_S, TRUNK_LAG_S = 0.2, 2.0
HEAD_ERROR_DEG, HEAD_DRIFT_S = 6, 3

# Pointing. The hand is anywhere from in line with the shoulder to in line with the eyes.
POINTS = 1 / 3
ARM_ERROR_DEG, FINGER_ERROR_DEG = 6, 8
BENT_ELBOW = 0.25
ARRIVES_S = (-0.4, 0.2)
HOLD_S = (0.5, 1.2)
RAISE_S = 0.35
# Of the references that are not pointed at: an arm that is flung out at nothing.
IDLE_GESTURE = 0.1
