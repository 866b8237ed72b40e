namespace Deixis.Core
{
    /// <summary>The camera of one frame, with poses in Unity's world.</summary>
    public struct View
    {
        public Rigid Camera, TrackingSpace;
        public bool Tracked;
        public float FovDeg;
        public int WidthPx, HeightPx;
        public long EngineFrame;
    }

    /// <summary>One eye, with its pose in the head's frame and Unity's axes.</summary>
    public struct Eye
    {
        public Rigid Pose;
        public bool Valid;
        public float Confidence;
    }

    /// <summary>A stream opens with its first sample, so a headset need not have them all.</summary>
    public sealed class HeadsetRecorder
    {
        readonly Collector collector;
        readonly string wearer;
        SampleStream heads, frames, gazes, faces;

        public HeadsetRecorder(Collector collector, string wearer) =>
            (this.collector, this.wearer) = (collector, wearer);

        public void AddView(Instant at, in View view)
        {
            heads ??= collector.Open(Streams.Head(wearer));
            Rigid head = view.TrackingSpace.Inverse * view.Camera;
            Axes.Headset(head).WriteTo(heads.Values);
            heads.Extra(0).UInt8(view.Tracked && head.IsSane ? 1 : 0);
            heads.Add(at);

            frames ??= collector.Open(Streams.Frame(wearer));
            Timecode? label = collector.Timecode.At(at);
            Axes.HeadsetRoomInScene(view.TrackingSpace).WriteTo(frames.Values);
            frames.Extra(0).Float32(view.FovDeg);
            frames.Extra(1).Int32(view.WidthPx).Int32(view.HeightPx);
            frames.Extra(2).Int32(label?.Hours ?? -1).Int32(label?.Minutes ?? -1)
                .Int32(label?.Seconds ?? -1).Int32(label?.Frames ?? -1);
            frames.Extra(3).Int64(view.EngineFrame);
            frames.Add(at);
        }

        public void AddGaze(Instant at, in Eye left, in Eye right)
        {
            gazes ??= collector.Open(Streams.Gaze(wearer));
            Write(left);
            Write(right);
            gazes.Add(at);
        }

        /// <summary>Give NaN for what is not measured: an old value would pass for a new one.</summary>
        public void AddFace(Instant at, float[] weights, float lowerConfidence, float upperConfidence)
        {
            faces ??= collector.Open(Streams.Face(wearer, weights.Length));
            foreach (float weight in weights) faces.Values.Float32(weight);
            faces.Extra(0).Float32(lowerConfidence).Float32(upperConfidence);
            faces.Add(at);
        }

        void Write(in Eye eye)
        {
            bool valid = eye.Valid && eye.Pose.IsSane;
            var unknown = new Vec(double.NaN, double.NaN, double.NaN);
            (valid ? Axes.Headset(eye.Pose.Position) : unknown).WriteTo(gazes.Values);
            (valid ? Axes.Headset(eye.Pose.Turn(new Vec(0, 0, 1))) : unknown).WriteTo(gazes.Values);
            gazes.Extra(0).UInt8(valid ? 1 : 0);
            gazes.Extra(1).Float32(eye.Confidence);
        }
    }
}
