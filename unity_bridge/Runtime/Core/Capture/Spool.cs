using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;

namespace Deixis.Core
{
    /// <summary>Keeps ticks in order, and geometry files, until the hub has them.</summary>
    public sealed class Spool : IDisposable
    {
        const long SyncAfterNs = 5 * HostClock.SecondNs;
        const long SegmentBytes = 8 << 20, MemoryLimitBytes = 128 << 20;
        const int SegmentTicks = 300;
        const string TicksEnding = ".ticks", ShedEnding = ".shed.ticks", GeometryEnding = ".glb";

        readonly object gate = new object();
        readonly SpoolFolder folder;
        readonly Holds holds;
        readonly long limitBytes;
        readonly Problems problems;
        readonly Queue<long> unsyncedHostNs = new Queue<long>();
        List<Segment> segments;
        Segment active;
        Position read, acknowledged;
        long nextNumber;
        int activeTicks;
        bool hasShed;

        public Spool(string path, long limitBytes, Problems problems)
        {
            (this.limitBytes, this.problems) = (limitBytes, problems);
            folder = new SpoolFolder(path);
            try
            {
                Serve(Load(folder.Home));
                holds = new Holds(folder, limitBytes / 2, problems);
            }
            catch
            {
                folder.Dispose();
                throw;
            }
        }

        /// <summary>The place in the spool just after one record.</summary>
        public sealed class Position
        {
            internal Segment Segment;
            internal long Offset;
        }

        public bool IsEmpty
        {
            get
            {
                lock (gate)
                    return !(segments.LastOrDefault() is Segment last)
                        || acknowledged?.Segment == last && acknowledged.Offset == last.Size;
            }
        }

        /// <summary>
        /// `makeTick` is told whether its tick opens a segment, and so must declare all streams.
        /// </summary>
        public Tick Append(Func<bool, Tick> makeTick)
        {
            lock (gate)
            {
                long fullBytes = Math.Min(SegmentBytes, limitBytes / 8);
                if (active == null || active.Size >= fullBytes || activeTicks >= SegmentTicks)
                {
                    segments.Add(active = new Segment(NextPath(folder.Home, TicksEnding), isNew: true));
                    activeTicks = 0;
                    Shed();
                    holds.OpenSegments();
                }
                Tick tick = makeTick(activeTicks++ == 0);
                byte[] message = tick.ToBytes();
                active.Append(message);
                holds.Append(message);
                unsyncedHostNs.Enqueue(tick.HostNs);
                if (tick.HostNs - unsyncedHostNs.Peek() >= SyncAfterNs) Sync();
                problems.Set("spool", Problem());
                return tick;
            }
        }

        /// <summary>The next tick that has not been read, or null.</summary>
        public byte[] Read(out Position after)
        {
            lock (gate)
            {
                while ((after = NextUnread()) != null)
                {
                    byte[] message = after.Segment.Read(ref after.Offset);
                    read = after;
                    if (message != null) return message;
                    problems.Log($"{after.Segment.Path} is damaged. Its whole records are sent; "
                        + "the rest shows as a gap.");
                }
                return null;
            }
        }

        /// <summary>The tick's time is given if it is of this run. A hold names an unfinished take.</summary>
        public void Acknowledge(Position position, long? hostNs, string hold = null)
        {
            lock (gate)
            {
                holds.Hear(hold);
                acknowledged = position;
                for (; segments[0] != position.Segment; segments.RemoveAt(0)) segments[0].Delete();
                while (unsyncedHostNs.Count > 0 && unsyncedHostNs.Peek() <= hostNs) unsyncedHostNs.Dequeue();
                hasShed &= segments.Any(IsShed);
            }
        }

        /// <summary>
        /// Reads this database's backlog from its start. True if the spool served another before.
        /// </summary>
        public bool Rewind(string databaseId)
        {
            lock (gate)
            {
                string before = folder.DatabaseId;
                if (databaseId != before) Assign(databaseId);
                read = acknowledged;
                return databaseId != before && before != SpoolFolder.Unassigned;
            }
        }

        /// <summary>Returns the file's SHA-256, once it would survive a power failure.</summary>
        public string KeepGeometry(byte[] glb)
        {
            string sha256 = Checksums.Sha256(glb), pending = Path.Combine(folder.Root, "geometry.new");
            using (FileStream file = File.Create(pending))
            {
                file.Write(glb, 0, glb.Length);
                file.Flush(flushToDisk: true);
            }
            lock (gate)
            {
                foreach (string home in holds.Held())
                    File.Copy(pending, Path.Combine(home, sha256 + GeometryEnding), overwrite: true);
                SpoolFolder.Replace(pending, Path.Combine(folder.Home, sha256 + GeometryEnding));
            }
            return sha256;
        }

        public string[] WaitingGeometry()
        {
            lock (gate) return SpoolFolder.Files(folder.Home, "*" + GeometryEnding);
        }

        public void Sync()
        {
            lock (gate)
            {
                segments.ForEach(segment => segment.Sync());
                unsyncedHostNs.Clear();
            }
        }

        public void Dispose()
        {
            lock (gate)
            {
                using (folder)
                {
                    holds.Sync();
                    if (IsEmpty) active?.Delete();
                    else Sync();
                }
            }
        }

        static bool IsShed(Segment segment) => segment.Path.EndsWith(ShedEnding, StringComparison.Ordinal);

        List<Segment> Load(string home)
        {
            Directory.CreateDirectory(home);
            nextNumber = Math.Max(nextNumber, SpoolFolder.NextNumber(home));
            return SpoolFolder.Segments(home).Select(path => new Segment(path, isNew: false)).ToList();
        }

        void Serve(List<Segment> backlog) =>
            (segments, active, read, acknowledged, hasShed) = (backlog, null, null, null, false);

        void Assign(string databaseId)
        {
            Sync();
            string home = folder.HomeOf(databaseId);
            holds.Leave(home);
            List<Segment> backlog = Load(home);
            if (folder.DatabaseId == SpoolFolder.Unassigned)
            {
                // An earlier try may have moved some of them.
                backlog.RemoveAll(found => segments.Exists(ours => ours.Path == found.Path));
                foreach (Segment segment in segments)
                    segment.MoveTo(NextPath(home, IsShed(segment) ? ShedEnding : TicksEnding));
                backlog.AddRange(segments);
                foreach (string path in WaitingGeometry())
                    SpoolFolder.Replace(path, Path.Combine(home, Path.GetFileName(path)));
            }
            folder.Assign(databaseId);
            Serve(backlog);
            holds.Review();
        }

        string NextPath(string home, string ending) => SpoolFolder.SegmentPath(home, nextNumber++, ending);

        IEnumerable<Segment> Untouched() =>
            segments.Skip(read == null ? 0 : segments.IndexOf(read.Segment) + 1);

        Position NextUnread()
        {
            if (read != null && read.Offset < read.Segment.Size)
                return new Position { Segment = read.Segment, Offset = read.Offset };
            Segment next = Untouched().FirstOrDefault(segment => segment.Size > Segment.FirstOffset);
            return next == null ? null : new Position { Segment = next, Offset = Segment.FirstOffset };
        }

        /// <summary>
        /// Drops ticks from the middle, since a session is likeliest at an outage's start or end.
        /// </summary>
        void Shed()
        {
            while (true)
            {
                bool overDisk = segments.Sum(segment => segment.Size) > limitBytes;
                if (!overDisk && segments.Sum(segment => segment.MemoryBytes) <= MemoryLimitBytes) return;
                Segment[] whole = Untouched()
                    .Where(s => s != active && !IsShed(s) && (overDisk || s.MemoryBytes > 0)).ToArray();
                if (whole.Length == 0) return;
                Segment victim = whole[whole.Length / 2];
                var stub = new Segment(Path.ChangeExtension(victim.Path, ShedEnding), isNew: true);
                foreach (Tick tick in SpoolOverflow.Remains(victim.Messages().Select(Tick.FromBytes).ToList()))
                    stub.Append(tick.ToBytes());
                stub.Sync();
                segments[segments.IndexOf(victim)] = stub;
                victim.Delete();
                hasShed = true;
            }
        }

        string Problem()
        {
            if (active.DiskError != null)
                return $"Cannot write to the spool {folder.Root}. Samples wait in memory and would "
                    + "not survive a crash. Free some disk space.";
            return !hasShed ? null
                : "The spool is full, so the middle of this outage is being dropped and will show "
                + "as a gap. Reconnect the hub, or raise Spool Gb.";
        }
    }
}
