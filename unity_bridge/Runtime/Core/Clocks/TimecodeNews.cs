using System;
using static System.Globalization.CultureInfo;

namespace Deixis.Core
{
    /// <summary>The hub's timecode, extrapolated with the host's clock.</summary>
    public sealed class TimecodeNews
    {
        // Timecode is extrapolated for at most this long: two crystals drift a frame apart in
        // minutes.
        const long CountedOnNs = 60 * HostClock.SecondNs;
        volatile Running heard;

        public void Hear(JsonObject running, Probe probe)
        {
            if (running == null) heard = null;
            else if (running.Get<string>("hub_epoch") == probe.HubEpoch)
                heard = new Running(running, probe);
        }

        public Timecode? At(Instant at)
        {
            Running running = heard;
            if (running?.Began.Epoch != at.Epoch) return null;
            long passedNs = at.Ns - running.Began.Ns;
            if (Math.Abs(passedNs) > CountedOnNs) return null;
            long frame = running.Frame + (long)Math.Floor(passedNs * running.Fps / HostClock.SecondNs);
            return new Timecode(frame, (int)Math.Round(running.Fps), running.DropFrame);
        }

        sealed class Running
        {
            public readonly Instant Began;
            public readonly long Frame;
            public readonly double Fps;
            public readonly bool DropFrame;

            public Running(JsonObject news, Probe probe)
            {
                string[] rate = (news.Get<string>("rate") + "/1").Split('/');
                Fps = double.Parse(rate[0], InvariantCulture) / int.Parse(rate[1], InvariantCulture);
                Began = new Instant(probe.Epoch, news.Get<long>("hub_ns") - probe.HubNs + probe.LocalNs);
                (Frame, DropFrame) = (news.Get<long>("frame"), news.Get<bool>("drop_frame"));
            }
        }
    }
}
