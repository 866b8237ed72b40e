using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;

namespace Deixis.Core
{
    /// <summary>One thread writes a sample to Values and each Extra, and then calls Add.</summary>
    public sealed class SampleStream
    {
        const long UnevenPauseNs = 100 * HostClock.MillisecondNs;
        const long SilenceNs = 900 * HostClock.MillisecondNs;
        const int StampBytes = 24, MostSpare = 4;

        public readonly string Id;
        public readonly JsonObject Description;
        public long NextFrame;

        readonly Collector collector;
        readonly bool ragged, continuous;
        readonly Column[] columns;
        readonly Bytes[] staged;
        readonly Queue<Batch> waiting = new Queue<Batch>();
        readonly Stack<Batch> spare = new Stack<Batch>();
        readonly List<Batch> taken = new List<Batch>();
        Batch open;
        long sequence, sinceHostNs;

        internal SampleStream(Collector collector, StreamDescription description)
        {
            this.collector = collector;
            (Id, Description) = (description.Id(collector.Name), description.ToJson(collector.Name));
            ragged = description.Ragged;
            continuous = description.Timing != "state" && description.Timing != "events";
            var values = new Column("values", description.Dtype, description.Shape);
            columns = description.Extras.Prepend(values).ToArray();
            staged = Array.ConvertAll(columns, _ => new Bytes());
            sinceHostNs = collector.Clock.Now().Ns;
        }

        public Bytes Values => staged[0];

        public Bytes Extra(int index) => staged[index + 1];

        /// <summary>False if the queue is full, which the hub is told as a gap.</summary>
        public bool Add(Instant at)
        {
            try
            {
                int rows = ragged ? Values.Length / columns[0].RowBytes : 1, size = StampBytes;
                for (int index = 0; index < columns.Length; size += staged[index++].Length)
                    if (staged[index].Length != rows * columns[index].RowBytes)
                        throw new ArgumentException(
                            $"{columns[index].Name} of {Description["name"]} does not fit its shape");
                long frame = NextFrame++;
                lock (collector.Gate)
                {
                    if (!collector.Admit(size, at)) return false;
                    BatchFor(frame, at).Add(frame, at, rows, staged);
                    return true;
                }
            }
            finally
            {
                foreach (Bytes column in staged) column.Clear();
            }
        }

        public bool Add(Instant at, JsonObject sample)
        {
            Values.Append(Encoding.UTF8.GetBytes(sample.ToString()));
            return Add(at);
        }

        internal Instant? Oldest => waiting.Count > 0 ? waiting.Peek().First : (Instant?)null;

        /// <summary>Called under the collector's lock, so it copies nothing.</summary>
        internal void Take(Epoch epoch)
        {
            foreach (Batch batch in taken)
                if (continuous && spare.Count < MostSpare) spare.Push(batch);
            taken.Clear();
            while (Oldest?.Epoch == epoch) taken.Add(waiting.Dequeue());
            if (waiting.Count == 0) open = null;
        }

        internal void WriteTaken(Tick tick)
        {
            // An empty batch tells the hub that the silence is the device's and not the agent's.
            bool due = tick.Closing || sequence == 0 || tick.HostNs - sinceHostNs >= SilenceNs;
            if (taken.Count == 0 && !due) return;
            for (int index = 0; index < Math.Max(1, taken.Count); index++)
            {
                Batch batch = index < taken.Count ? taken[index] : null;
                byte[] payload = batch?.Payload(ragged) ?? Array.Empty<byte>();
                var header = new JsonObject
                {
                    { "stream", Id }, { "sequence", sequence++ },
                    { "since_host_ns", Math.Min(sinceHostNs, batch?.First.Ns ?? sinceHostNs) },
                    { "count", batch?.Count ?? 0 }, { "rows", batch?.Rows ?? 0 },
                    { "encoding", "raw" }, { "size", payload.Length },
                };
                tick.Batches.Add((header.With("last", tick.Closing && index >= taken.Count - 1), payload));
            }
            sinceHostNs = tick.HostNs;
        }

        Batch BatchFor(long frame, Instant at)
        {
            bool follows = open?.First.Epoch == at.Epoch
                && (!continuous || frame == open.LastFrame + 1 && at.Ns - open.LastNs < UnevenPauseNs);
            if (follows) return open;
            open = spare.Count > 0 ? spare.Pop() : new Batch(columns.Length);
            open.Begin(at);
            waiting.Enqueue(open);
            return open;
        }

        sealed class Batch
        {
            public Instant First;
            public long LastFrame, LastNs;
            public int Count, Rows;
            readonly Bytes stamps = new Bytes(), counts = new Bytes();
            readonly Bytes[] arrays;

            public Batch(int columns) => arrays = Array.ConvertAll(new Bytes[columns], _ => new Bytes());

            public void Begin(Instant at)
            {
                (First, Count, Rows) = (at, 0, 0);
                stamps.Clear();
                counts.Clear();
                foreach (Bytes array in arrays) array.Clear();
            }

            public void Add(long frame, Instant at, int rows, Bytes[] sample)
            {
                stamps.Int64(frame).Int64(at.Ns).Int64(0);
                counts.Int32(rows);
                for (int index = 0; index < arrays.Length; index++) arrays[index].Append(sample[index]);
                (LastFrame, LastNs, Count, Rows) = (frame, at.Ns, Count + 1, Rows + rows);
            }

            public byte[] Payload(bool ragged)
            {
                Bytes payload = new Bytes().Append(stamps);
                if (ragged) payload.Append(counts);
                foreach (Bytes array in arrays) payload.Append(array);
                return payload.ToArray();
            }
        }
    }
}
