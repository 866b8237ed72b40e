using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Linq;

namespace Deixis.Core
{
    /// <summary>
    /// The present problems, for the dashboard and the console. Any thread may call it.
    /// </summary>
    public sealed class Problems
    {
        const int MostShown = 100, Longest = 2000;
        readonly SortedDictionary<string, string> byTopic =
            new SortedDictionary<string, string>(StringComparer.Ordinal);
        readonly ConcurrentQueue<string> unlogged = new ConcurrentQueue<string>();

        /// <summary>Null clears the topic.</summary>
        public void Set(string topic, string message)
        {
            lock (byTopic)
            {
                byTopic.TryGetValue(topic, out string before);
                if (message == before) return;
                if (message == null) byTopic.Remove(topic);
                else Log(byTopic[topic] = message);
            }
        }

        /// <summary>For a fault in our own code, whose trace goes to the console.</summary>
        public void Failed(string topic, Exception error)
        {
            string message = $"The {topic} failed ({DeixisException.FirstLine(error)}) and is "
                + "being tried again. Unity's log has the details.";
            if (!All().Contains(Fields.Storable(message, Longest))) Log(error.ToString());
            Set(topic, message);
        }

        public string[] All()
        {
            lock (byTopic)
                return byTopic.Values.Take(MostShown).Select(m => Fields.Storable(m, Longest)).ToArray();
        }

        public void Log(string line)
        {
            if (unlogged.Count < MostShown) unlogged.Enqueue(line);
        }

        public bool TryTakeLog(out string line) => unlogged.TryDequeue(out line);
    }
}
