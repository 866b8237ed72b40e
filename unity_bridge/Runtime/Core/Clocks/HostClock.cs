using System;
using System.Diagnostics;
using System.Threading;

namespace Deixis.Core
{
    /// <summary>A stretch in which the host's counter ran without a pause.</summary>
    public sealed class Epoch
    {
        public readonly string Id;
        long wallOffsetNs;

        public Epoch(string id, long wallOffsetNs) => (Id, this.wallOffsetNs) = (id, wallOffsetNs);

        /// <summary>Unix time less the counter, at this epoch's latest reading.</summary>
        public long WallOffsetNs
        {
            get => Interlocked.Read(ref wallOffsetNs);
            internal set => Interlocked.Exchange(ref wallOffsetNs, value);
        }
    }

    public readonly struct Instant
    {
        public readonly Epoch Epoch;
        public readonly long Ns;

        public Instant(Epoch epoch, long ns) => (Epoch, Ns) = (epoch, ns);
    }

    /// <summary>The performance counter, with a new epoch whenever it may have paused.</summary>
    /// <remarks>
    /// The wall clock is .NET's only one that runs on during sleep. So a step of it begins an epoch
    /// too, which costs a new fit and moves no sample.
    /// </remarks>
    public sealed class HostClock
    {
        public const long MillisecondNs = 1_000_000, SecondNs = 1_000_000_000;
        // Well above the wall clock's grain, which is 16 ms on Windows.
        const long SleepNs = 100 * MillisecondNs;
        const long UnixEpochTicks = 621_355_968_000_000_000;

        readonly object gate = new object();
        readonly Func<long> counterNs, wallNs;
        Epoch epoch;

        public HostClock(Func<long> counterNs = null, Func<long> wallNs = null)
        {
            this.counterNs = counterNs ?? StopwatchNs;
            this.wallNs = wallNs ?? (() => (DateTime.UtcNow.Ticks - UnixEpochTicks) * 100);
        }

        public Instant Now()
        {
            lock (gate)
            {
                long beforeNs, unixNs, nowNs;
                // A thread that was descheduled between two readings must not pass for sleep.
                do (beforeNs, unixNs, nowNs) = (counterNs(), wallNs(), counterNs());
                while (nowNs - beforeNs > SleepNs / 4);
                long offsetNs = unixNs - nowNs;
                if (epoch == null || Math.Abs(offsetNs - epoch.WallOffsetNs) > SleepNs)
                    epoch = new Epoch(Fields.NewId(), offsetNs);
                epoch.WallOffsetNs = offsetNs;
                return new Instant(epoch, nowNs);
            }
        }

        public void BeginEpoch()
        {
            lock (gate) epoch = null;
        }

        static long StopwatchNs()
        {
            long seconds = Math.DivRem(Stopwatch.GetTimestamp(), Stopwatch.Frequency, out long rest);
            return seconds * SecondNs + rest * SecondNs / Stopwatch.Frequency;
        }
    }
}
