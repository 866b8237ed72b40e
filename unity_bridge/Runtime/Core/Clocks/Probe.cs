namespace Deixis.Core
{
    /// <summary>The host read LocalNs when the hub read HubNs, give or take half the trip.</summary>
    public sealed class Probe
    {
        public readonly Epoch Epoch;
        public readonly string HubEpoch;
        public readonly long LocalNs, HubNs, RoundTripNs;

        public Probe(Instant sent, JsonObject pong, long receivedNs)
        {
            Epoch = sent.Epoch;
            RoundTripNs = receivedNs - sent.Ns;
            LocalNs = sent.Ns + RoundTripNs / 2;
            HubEpoch = pong.Get<string>("hub_epoch");
            HubNs = pong.Get<long>("hub_ns");
        }
    }
}
