"""The three sets of face weights, each in the order in which a sender lists them."""


def _names(text: str) -> tuple[str, ...]:
    """`Puff[L,R]` stands for `PuffL` and `PuffR`."""
    parts = (word.rstrip("]").partition("[") for word in text.split())
    return tuple(stem + ending for stem, _, endings in parts for ending in endings.split(","))


# OpenXR's XR_FB_face_tracking, spelt as Steam Link does.
META_63 = _names("""
    BrowLowerer[L,R] CheekPuff[L,R] CheekRaiser[L,R] CheekSuck[L,R] ChinRaiser[B,T] Dimpler[L,R]
    EyesClosed[L,R] EyesLookDown[L,R] EyesLookLeft[L,R] EyesLookRight[L,R] EyesLookUp[L,R]
    InnerBrowRaiser[L,R] Jaw[Drop,SidewaysLeft,SidewaysRight,Thrust] LidTightener[L,R]
    LipCornerDepressor[L,R] LipCornerPuller[L,R] LipFunneler[LB,LT,RB,RT] LipPressor[L,R]
    LipPucker[L,R] LipStretcher[L,R] LipSuck[LB,LT,RB,RT] LipTightener[L,R] LipsToward
    LowerLipDepressor[L,R] Mouth[Left,Right] NoseWrinkler[L,R] OuterBrowRaiser[L,R]
    UpperLidRaiser[L,R] UpperLipRaiser[L,R]
""")
META_70 = META_63 + _names("""
    TongueTip[Interdental,Alveolar] FrontDorsalPalate MidDorsalPalate BackDorsalVelar
    Tongue[Out,Retreat]
""")
# Alphabetical, since ARKit gives them no order. No weight maps one to one onto Meta's.
ARKIT_52 = _names("""
    browDown[Left,Right] browInnerUp browOuterUp[Left,Right] cheekPuff cheekSquint[Left,Right]
    eyeBlink[Left,Right] eyeLookDown[Left,Right] eyeLookIn[Left,Right] eyeLookOut[Left,Right]
    eyeLookUp[Left,Right] eyeSquint[Left,Right] eyeWide[Left,Right] jaw[Forward,Left,Open,Right]
    mouthClose mouthDimple[Left,Right] mouthFrown[Left,Right] mouthFunnel mouthLeft
    mouthLowerDown[Left,Right] mouthPress[Left,Right] mouthPucker mouthRight mouthRoll[Lower,Upper]
    mouthShrug[Lower,Upper] mouthSmile[Left,Right] mouthStretch[Left,Right] mouthUpperUp[Left,Right]
    noseSneer[Left,Right] tongueOut
""")

FACES = {len(names): names for names in (ARKIT_52, META_63, META_70)}
# OpenXR and Unity put "Tongue" before three more than Steam Link does.
SPELLINGS = {name: name for name in ARKIT_52 + META_70} | {f"Tongue{n}": n for n in META_70[65:68]}
