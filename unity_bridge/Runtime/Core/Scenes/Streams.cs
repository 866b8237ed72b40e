using System.Linq;

namespace Deixis.Core
{
    /// <summary>The descriptions that the Python agents give the same streams.</summary>
    public static class Streams
    {
        const string SceneFrame = "room, right-handed, y up";
        static readonly string[] PoseChannels = { "x", "y", "z", "qx", "qy", "qz", "qw" };

        // XR_FB_face_tracking2 in order; older SDKs end before the tongue. "Puff:L,R" is two names.
        static readonly string[] FaceWeights = (
            "BrowLowerer:L,R CheekPuff:L,R CheekRaiser:L,R CheekSuck:L,R ChinRaiser:B,T Dimpler:L,R "
            + "EyesClosed:L,R EyesLookDown:L,R EyesLookLeft:L,R EyesLookRight:L,R EyesLookUp:L,R "
            + "InnerBrowRaiser:L,R Jaw:Drop,SidewaysLeft,SidewaysRight,Thrust LidTightener:L,R "
            + "LipCornerDepressor:L,R LipCornerPuller:L,R LipFunneler:LB,LT,RB,RT LipPressor:L,R "
            + "LipPucker:L,R LipStretcher:L,R LipSuck:LB,LT,RB,RT LipTightener:L,R LipsToward: "
            + "LowerLipDepressor:L,R Mouth:Left,Right NoseWrinkler:L,R OuterBrowRaiser:L,R "
            + "UpperLidRaiser:L,R UpperLipRaiser:L,R TongueTip:Interdental,Alveolar "
            + "FrontDorsalPalate: MidDorsalPalate: BackDorsalVelar: Tongue:Out,Retreat")
            .Split(' ').Select(word => word.Split(':'))
            .SelectMany(parts => parts[1].Split(',').Select(ending => parts[0] + ending)).ToArray();

        public static StreamDescription Moves()
        {
            StreamDescription moves =
                Poses("moves", "object_moves", SceneFrame, null, new Column("instance", "uint16"));
            moves.Ragged = true;
            return moves;
        }

        public static StreamDescription Frame(string wearer) => Poses(
            "frame", "scene_frame", SceneFrame, wearer, new Column("fov_deg", "float32"),
            new Column("size_px", "int32", 2), new Column("timecode", "int32", 4),
            new Column("engine_frame", "int64"));

        public static StreamDescription Head(string wearer) => Poses(
            "head", "head_pose", "headset room, right-handed, y up", wearer, new Column("valid", "uint8"));

        public static StreamDescription Gaze(string wearer) => new StreamDescription
        {
            Name = "gaze",
            Kind = "gaze",
            Shape = new[] { 2, 6 },
            Extras = new[] { new Column("valid", "uint8", 2), new Column("confidence", "float32", 2) },
            Channels = new[] { "x", "y", "z", "dx", "dy", "dz" },
            Items = new[] { "left", "right" },
            Units = "m",
            CoordinateFrame = "headset, right-handed, y up, -z forward",
            Wearer = wearer,
        };

        public static StreamDescription Face(string wearer, int weights) => weights == 63 || weights == 70
            ? new StreamDescription
            {
                Name = "face",
                Kind = "face",
                Shape = new[] { weights },
                Extras = new[] { new Column("confidence", "float32", 2) },
                Channels = FaceWeights.Take(weights).ToArray(),
                Wearer = wearer,
            }
            : throw new DeixisException(
                $"This SDK has {weights} face weights, and Deixis knows Meta's 63 and 70. Turn Face off.");

        static StreamDescription Poses(
            string name, string kind, string frame, string wearer, params Column[] extras) =>
            new StreamDescription
            {
                Name = name,
                Kind = kind,
                Shape = new[] { 7 },
                Extras = extras,
                Channels = PoseChannels,
                Units = "m",
                CoordinateFrame = frame,
                Wearer = wearer,
            };
    }
}
