using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Linq;

namespace Deixis.Core
{
    /// <summary>Commands on their way to the main thread, and its replies.</summary>
    public sealed class Commands
    {
        const int MostWaiting = 16, MostRooms = 20_000;
        readonly ConcurrentQueue<JsonObject> waiting = new ConcurrentQueue<JsonObject>();
        readonly ConcurrentQueue<JsonObject> replies = new ConcurrentQueue<JsonObject>();
        readonly ConcurrentQueue<JsonObject> due = new ConcurrentQueue<JsonObject>();
        volatile JsonObject offered;

        internal JsonObject Offered => offered;

        internal int Answered => replies.Count;

        /// <summary>
        /// Tells the hub what this app can do. The hub sends no command before that.
        /// </summary>
        public void Offer(IEnumerable<string> rooms, params string[] actions) =>
            offered = Messages.Offer(rooms.Take(MostRooms).ToArray(), actions);

        public bool TryTake(out JsonObject command) => waiting.TryDequeue(out command);

        public void Reply(JsonObject command, string error = null) => replies.Enqueue(Messages.Reply(
            command.Get<string>("id"), error == null ? null : Fields.Storable(error, 2000)));

        internal void Hear(JsonObject command)
        {
            if (waiting.Count < MostWaiting) waiting.Enqueue(command);
            else due.Enqueue(Messages.Reply(command.Get<string>("id"), "The agent is busy. Try again shortly."));
        }

        /// <summary>
        /// Drops the pending commands. The hub has already reported them as failed.
        /// </summary>
        internal void Forget()
        {
            while (waiting.TryDequeue(out _) || due.TryDequeue(out _)) { }
        }

        /// <summary>A reply waits until the samples that were added before it are spooled.</summary>
        internal void Release(int count)
        {
            while (count-- > 0 && replies.TryDequeue(out JsonObject reply)) due.Enqueue(reply);
        }

        internal bool TryTakeReply(out JsonObject reply) => due.TryDequeue(out reply);
    }
}
