using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;

namespace Deixis.Core
{
    /// <summary>All that was gathered in about 100 ms: the unit of spooling and of acks.</summary>
    public sealed class Tick
    {
        public string Run, Epoch;
        public long Sequence, HostNs, WallOffsetNs;
        public JsonObject Streams = new JsonObject();
        public List<(JsonObject Header, byte[] Payload)> Batches = new List<(JsonObject, byte[])>();
        public List<JsonObject> Gaps = new List<JsonObject>(), Probes = new List<JsonObject>();
        public bool Closing;

        public long SinceHostNs => Batches.Select(batch => batch.Header).Concat(Gaps)
            .Select(part => part.Get<long>("since_host_ns")).Append(HostNs).Min();

        public static JsonObject Gap(long sinceHostNs, long untilHostNs, string cause, string detail) =>
            new JsonObject
            {
                { "since_host_ns", sinceHostNs }, { "until_host_ns", untilHostNs },
                { "cause", cause }, { "detail", detail },
            };

        public byte[] ToBytes()
        {
            JsonObject header = new JsonObject
            {
                { "run", Run }, { "sequence", Sequence }, { "epoch", Epoch },
                { "host_ns", HostNs }, { "wall_offset_ns", WallOffsetNs },
            }
                .With("streams", Streams).With("batches", Batches.ConvertAll(batch => batch.Header))
                .With("gaps", Gaps).With("probes", Probes).With("closing", Closing);
            byte[] text = Encoding.UTF8.GetBytes(header.ToString());
            Bytes message = new Bytes().Int32(text.Length).Append(text);
            foreach (var batch in Batches) message.Append(batch.Payload);
            return message.ToArray();
        }

        public static Tick FromBytes(byte[] message)
        {
            int length = message.Length < 4 ? -1 : BitConverter.ToInt32(message, 0);
            if (length < 0 || length > message.Length - 4)
                throw new FormatException("a tick is shorter than its header");
            JsonObject header = JsonReader.Read(Encoding.UTF8.GetString(message, 4, length));
            var tick = new Tick
            {
                Run = header.Get<string>("run"),
                Sequence = header.Get<long>("sequence"),
                Epoch = header.Get<string>("epoch"),
                HostNs = header.Get<long>("host_ns"),
                WallOffsetNs = header.Get<long>("wall_offset_ns"),
                Streams = header["streams"] as JsonObject ?? new JsonObject(),
                Gaps = header.Objects("gaps").ToList(),
                Probes = header.Objects("probes").ToList(),
                Closing = header["closing"] is true,
            };
            int start = 4 + length;
            if (start + header.Objects("batches").Sum(b => b.Get<long>("size")) != message.Length)
                throw new FormatException("a tick is not as long as it announces");
            foreach (JsonObject batch in header.Objects("batches"))
            {
                int size = (int)batch.Get<long>("size");
                tick.Batches.Add((batch, Bytes.Slice(message, start, size)));
                start += size;
            }
            return tick;
        }
    }
}
