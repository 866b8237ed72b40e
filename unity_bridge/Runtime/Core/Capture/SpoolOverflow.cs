using System.Collections.Generic;
using System.Linq;

namespace Deixis.Core
{
    static class SpoolOverflow
    {
        /// <summary>
        /// The ticks that replace dropped ones. They keep descriptions and state, and report a gap.
        /// </summary>
        public static IEnumerable<Tick> Remains(List<Tick> ticks)
        {
            var streams = new JsonObject();
            foreach (var stream in ticks.SelectMany(tick => tick.Streams))
                if (streams[stream.Key] == null) streams.Add(stream.Key, stream.Value);
            bool IsState(JsonObject batch) => batch.Get<long>("count") > 0
                && streams[batch.Get<string>("stream")] is JsonObject of && of["timing"] is "state";

            JsonObject undeclared = streams;
            long? sinceHostNs = null;
            for (int index = 0; index < ticks.Count; index++)
            {
                Tick tick = ticks[index];
                sinceHostNs ??= tick.SinceHostNs;
                tick.Batches.RemoveAll(batch => !IsState(batch.Header));
                tick.Gaps.Clear();
                if (index == ticks.Count - 1 || ticks[index + 1].Epoch != tick.Epoch)
                {
                    tick.Gaps.Add(Tick.Gap(
                        sinceHostNs.Value, tick.HostNs, "spool_full",
                        "The agent's spool filled up while the hub was out of reach."));
                    sinceHostNs = null;
                }
                if (tick.Batches.Count + tick.Gaps.Count == 0) continue;
                (tick.Streams, undeclared) = (undeclared, new JsonObject());
                yield return tick;
            }
        }
    }
}
