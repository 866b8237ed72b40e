using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using static System.Globalization.CultureInfo;

namespace Deixis.Core
{
    /// <summary>Keeps a copy of each tick for a database that the agent has left.</summary>
    /// <remarks>A hub on the wrong database acknowledges ticks and discards them. The right one may
    /// have an unfinished take, even one that began while this agent's network was cut.</remarks>
    sealed class Holds
    {
        // Longer than any take. Copies that no known take needs are not kept for good.
        const long HoldS = 12 * 3600, KeptS = 7 * 24 * 3600;
        const int SyncEveryTicks = 50;
        // Files in a database's folder: its unfinished take, and the Unix time at which copying ends.
        const string Take = "take", Until = "hold-until", CopyEnding = ".copy.ticks";

        readonly SpoolFolder folder;
        readonly long limitBytes;
        readonly Problems problems;
        List<Segment> copies = new List<Segment>();
        string take;
        bool homeIsNew;
        long ticks;

        public Holds(SpoolFolder folder, long limitBytes, Problems problems)
        {
            (this.folder, this.limitBytes, this.problems) = (folder, limitBytes, problems);
            take = Read(folder.Home, Take);
        }

        static long NowS => DateTimeOffset.UtcNow.ToUnixTimeSeconds();

        public string[] Held() => folder.Others().Where(home => RemainingS(home) > 0).ToArray();

        /// <summary>
        /// Call it before the spool leaves its folder, which gets copies from then on.
        /// </summary>
        public void Leave(string newHome)
        {
            if (folder.DatabaseId != SpoolFolder.Unassigned) HoldFor(folder.Home, HoldS);
            Write(newHome, Until, null);
            (homeIsNew, take) = (!Directory.Exists(newHome), Read(newHome, Take));
        }

        /// <summary>
        /// Notes the present database's unfinished take, which each acknowledgement names.
        /// </summary>
        public void Hear(string unfinished)
        {
            if (unfinished == take) return;
            Write(folder.Home, Take, take = unfinished);
            if (take == null) return;
            // One rig records one take at a time, so no other database has one that we missed.
            foreach (string home in Held().Where(home => Read(home, Take) == null)) HoldFor(home, 0);
            Review();
        }

        /// <summary>
        /// Call it when the spool opens a segment, so that each copy begins with all descriptions.
        /// </summary>
        public void OpenSegments()
        {
            Sync();
            copies = Held().Where(home => !IsFull(home))
                .Select(home => SpoolFolder.SegmentPath(home, SpoolFolder.NextNumber(home), CopyEnding))
                .Select(path => new Segment(path, isNew: true)).ToList();
            foreach (string home in folder.Others())
                if (Read(home, Take) == null && RemainingS(home) < -KeptS)
                    foreach (string path in Copies(home).Append(Until)) Write(home, Path.GetFileName(path), null);
            Review();
        }

        public void Append(byte[] message)
        {
            copies.ForEach(copy => copy.Append(message));
            if (++ticks % SyncEveryTicks == 0) Sync();
        }

        public void Sync() => copies.ForEach(copy => copy.Sync());

        /// <summary>Ends the copies that are no longer held, and tells the operator of the rest.</summary>
        public void Review()
        {
            Sync();
            string[] held = Held();
            copies.RemoveAll(copy => !held.Select(Path.GetFileName).Contains(Directory.GetParent(copy.Path).Name));
            string needy = held.FirstOrDefault(home => Read(home, Take) != null);
            problems.Set("database", needy != null
                ? $"The take \"{Read(needy, Take)}\" is not finished, and it is in another database than "
                    + "this hub's. Stop this hub, and start the hub on that database. The take's samples "
                    + $"are kept in {needy}. Do not delete that folder."
                    + (IsFull(needy) ? " It is full, so that take gets no more samples." : "")
                : homeIsNew && held.Length > 0
                ? "This hub uses another database than before. If that is a mistake, stop it, and start "
                    + $"the hub on the earlier database, whose samples are kept in {held.Last()}. If it is "
                    + "intended, this alarm ends when you press Record."
                : null);
        }

        bool IsFull(string home) => Copies(home).Sum(path => new FileInfo(path).Length) >= limitBytes;

        static string[] Copies(string home) => SpoolFolder.Files(home, "*" + CopyEnding);

        static void HoldFor(string home, long seconds) =>
            Write(home, Until, (NowS + seconds).ToString(InvariantCulture));

        static long RemainingS(string home)
        {
            string text = Read(home, Until);
            if (text == null && Read(home, Take) == null) return 0;
            if (long.TryParse(text, out long untilS) && untilS - NowS <= HoldS) return untilS - NowS;
            // A power cut has spoilt the file, or the clock was set back.
            HoldFor(home, HoldS);
            return HoldS;
        }

        static string Read(string home, string name)
        {
            string path = Path.Combine(home, name);
            return File.Exists(path) ? Fields.Storable(File.ReadAllText(path), 300) : null;
        }

        /// <summary>
        /// Writes the file, or deletes it for null. The spool's own segment reports disk errors.
        /// </summary>
        static void Write(string home, string name, string text)
        {
            try
            {
                if (text == null) File.Delete(Path.Combine(home, name));
                else File.WriteAllText(Path.Combine(home, name), text);
            }
            catch (Exception error) when (Segment.IsDiskError(error)) { }
        }
    }
}
