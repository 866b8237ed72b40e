using System.Collections.Generic;
using System.Linq;
using System.Threading;

namespace Deixis.Core
{
    /// <summary>Where the render thread puts its samples. Nothing here waits for I/O.</summary>
    public sealed class Collector
    {
        // Reached only when the spool stalls, and low enough for any tick to fit one message.
        const int MaxWaitingBytes = 24 << 20;

        public readonly string Name, Run = Fields.NewId();
        public readonly HostClock Clock;
        public readonly Problems Problems = new Problems();
        public readonly TimecodeNews Timecode = new TimecodeNews();
        public readonly Commands Commands = new Commands();
        internal readonly object Gate = new object();

        readonly List<SampleStream> streams = new List<SampleStream>();
        readonly Dictionary<string, (long SinceNs, long UntilNs, string Detail)> gaps =
            new Dictionary<string, (long, long, string)>();
        int waitingBytes, declared, databaseChanges;
        long sequence;

        public Collector(string name, HostClock clock)
        {
            if (!Fields.IsAgentName(name))
                throw new DeixisException(
                    $"'{name}' cannot name an agent. Use up to 50 letters, digits, '.', '-' and '_'.");
            (Name, Clock) = (name, clock);
        }

        /// <summary>
        /// Rises when the hub's database changes. The new one lacks all state sent before.
        /// </summary>
        public int DatabaseChanges => Volatile.Read(ref databaseChanges);

        public void NoteDatabaseChange() => Interlocked.Increment(ref databaseChanges);

        public SampleStream Open(StreamDescription description)
        {
            var opened = new SampleStream(this, description);
            lock (Gate)
            {
                // A batch's key must not come twice in a run.
                if (streams.Find(stream => stream.Id == opened.Id) is SampleStream known) return known;
                streams.Add(opened);
                return opened;
            }
        }

        /// <summary>Reports the cause of a gap that lasts from `sinceHostNs` until now.</summary>
        public void ReportGap(string cause, string detail, long sinceHostNs)
        {
            lock (Gate)
            {
                if (gaps.TryGetValue(cause, out var earlier)) sinceHostNs = earlier.SinceNs;
                gaps[cause] = (sinceHostNs, Clock.Now().Ns, detail);
            }
        }

        /// <summary>
        /// Only one thread may call this. A tick is closing only once no earlier epoch has samples.
        /// </summary>
        public Tick TakeTick(bool declareAll, bool closing = false)
        {
            Tick tick;
            SampleStream[] all;
            lock (Gate)
            {
                Instant now = Clock.Now(), oldest = now;
                all = streams.ToArray();
                foreach (SampleStream stream in all)
                    if (stream.Oldest is Instant first && first.Epoch != now.Epoch && first.Ns <= oldest.Ns)
                        oldest = first;
                // What came before a sleep goes in a tick of the epoch that has ended.
                foreach (SampleStream stream in all) stream.Take(oldest.Epoch);
                tick = new Tick
                {
                    Run = Run,
                    Sequence = sequence++,
                    Epoch = oldest.Epoch.Id,
                    HostNs = now.Ns,
                    WallOffsetNs = oldest.Epoch.WallOffsetNs,
                    Closing = closing && oldest.Epoch == now.Epoch,
                };
                if (oldest.Epoch == now.Epoch)
                {
                    foreach (var gap in gaps)
                        tick.Gaps.Add(
                            Tick.Gap(gap.Value.SinceNs, gap.Value.UntilNs, gap.Key, gap.Value.Detail));
                    gaps.Clear();
                    waitingBytes = 0;
                }
            }
            foreach (SampleStream stream in all.Skip(declareAll ? 0 : declared))
                tick.Streams.Add(stream.Id, stream.Description);
            declared = all.Length;
            foreach (SampleStream stream in all) stream.WriteTaken(tick);
            return tick;
        }

        internal bool Admit(int bytes, Instant at)
        {
            bool full = waitingBytes > MaxWaitingBytes;
            if (full) ReportGap("agent_overrun", "The agent's disk could not keep up.", at.Ns);
            else waitingBytes += bytes;
            return !full;
        }
    }
}
