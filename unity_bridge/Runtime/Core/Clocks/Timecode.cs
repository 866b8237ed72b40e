using System;
using static System.Globalization.CultureInfo;

namespace Deixis.Core
{
    /// <summary>An SMPTE label. Drop frame is a way of labelling, and not a speed.</summary>
    public readonly struct Timecode
    {
        const int Dropped = 2;
        public readonly int Hours, Minutes, Seconds, Frames;
        public readonly bool DropFrame;

        /// <summary>The label of a frame count. At midnight the labels wrap around.</summary>
        public Timecode(long sinceMidnight, int labelsPerS, bool dropFrame)
        {
            int skipped = dropFrame ? Dropped : 0;
            long minute = 60 * labelsPerS - skipped, tenMinutes = 10 * minute + skipped;
            long day = 144 * tenMinutes, count = (sinceMidnight % day + day) % day;
            count += skipped
                * (count / tenMinutes * 9 + Math.Max(count % tenMinutes - skipped, 0) / minute);
            int seconds = (int)(count / labelsPerS);
            (Hours, Minutes, Seconds) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
            (Frames, DropFrame) = ((int)(count % labelsPerS), dropFrame);
        }

        public override string ToString() => string.Format(
            InvariantCulture, "{0:00}:{1:00}:{2:00}{3}{4:00}",
            Hours, Minutes, Seconds, DropFrame ? ';' : ':', Frames);
    }
}
