namespace Deixis.Core
{
    /// <summary>From Unity's left-handed axes to the wire's. Each mirror is its own reverse.</summary>
    public static class Axes
    {
        static readonly Rigid AboutTurn = new Rigid(default, new Vec(0, 1, 0), 0);

        /// <summary>A scene negates x, as glTF does.</summary>
        public static Vec Scene(Vec v) => new Vec(-v.X, v.Y, v.Z);

        public static Rigid Scene(Rigid pose) =>
            new Rigid(Scene(pose.Position), Scene(pose.Axis) * -1, pose.W);

        /// <summary>A headset negates z, as OpenXR does.</summary>
        public static Vec Headset(Vec v) => new Vec(v.X, v.Y, -v.Z);

        public static Rigid Headset(Rigid pose) =>
            new Rigid(Headset(pose.Position), Headset(pose.Axis) * -1, pose.W);

        /// <summary>The two mirrors differ by half a turn about y.</summary>
        public static Rigid HeadsetRoomInScene(Rigid trackingSpace) => Scene(trackingSpace) * AboutTurn;
    }
}
