using System.Collections.Generic;

namespace Deixis.Core
{
    /// <summary>The text messages that an agent sends.</summary>
    public static class Messages
    {
        public static JsonObject Hello(string agent, string run) =>
            Of("hello").With("protocol", 1).With("agent", agent).With("run", run);

        public static JsonObject Ping() => Of("ping");

        public static JsonObject Clock(Probe probe) => Of("clock")
            .With("probe", new JsonObject
            {
                { "epoch", probe.Epoch.Id }, { "local_ns", probe.LocalNs },
                { "reference_epoch", probe.HubEpoch }, { "reference_ns", probe.HubNs },
                { "round_trip_ns", probe.RoundTripNs },
            })
            .With("wall_offset_ns", probe.Epoch.WallOffsetNs);

        public static JsonObject Status(string[] problems) =>
            new JsonObject { { "type", "status" }, { "problems", problems } };

        public static JsonObject Subscribe(string topic) =>
            Of("subscribe").With("topics", new[] { topic });

        public static JsonObject Offer(IEnumerable<string> rooms, IEnumerable<string> actions) =>
            new JsonObject { { "type", "offer" }, { "rooms", rooms }, { "actions", actions } };

        public static JsonObject Reply(string id, string error) =>
            Of("reply").With("id", id).With("error", error);

        static JsonObject Of(string type) => new JsonObject { { "type", type } };
    }
}
