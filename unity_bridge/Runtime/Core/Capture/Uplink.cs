using System;
using System.Net;
using System.Net.Http;
using System.Net.WebSockets;
using System.Threading;
using System.Threading.Tasks;

namespace Deixis.Core
{
    /// <summary>Stays connected, and says why when it cannot.</summary>
    sealed class Uplink
    {
        const int RetryMs = 500, AskMs = 2000;
        readonly Hub hub;
        readonly Collector collector;
        readonly Spool spool;
        readonly SemaphoreSlim wake = new SemaphoreSlim(0);
        volatile bool connected;

        public Uplink(Hub hub, Collector collector, Spool spool) =>
            (this.hub, this.collector, this.spool) = (hub, collector, spool);

        public bool Connected => connected;

        public void Wake() => Wake(wake);

        public static void Wake(SemaphoreSlim sender)
        {
            if (sender.CurrentCount == 0) sender.Release();
        }

        public async Task Run(CancellationToken stop)
        {
            while (!stop.IsCancellationRequested)
            {
                try
                {
                    using var connection = new Connection(hub, collector, spool, wake, stop);
                    await connection.Greet();
                    connected = true;
                    collector.Problems.Set("hub", null);
                    await connection.Serve();
                }
                catch (Exception error)
                {
                    connected = false;
                    collector.Commands.Forget();
                    if (!stop.IsCancellationRequested) collector.Problems.Set("hub", await Explain(error));
                }
                await Task.WhenAny(Task.Delay(RetryMs, stop));
            }
        }

        async Task<string> Explain(Exception error)
        {
            const string kept = " Samples wait in the spool.";
            if (error is DeixisException)
                return $"The hub at {hub.Address} turned this agent away: {error.Message}{kept}";
            if (error is WebSocketException && await RefusesToken())
                return $"The hub at {hub.Address} refused the token. Set Token to the hub's.{kept}";
            string cause = error is OperationCanceledException
                ? "it does not answer"
                : DeixisException.FirstLine(error);
            return $"No connection to the hub at {hub.Address} ({cause}). Start it, or correct Hub.{kept}";
        }

        /// <summary>ClientWebSocket does not tell the status of a refused handshake.</summary>
        async Task<bool> RefusesToken()
        {
            try
            {
                using var limit = new CancellationTokenSource(AskMs);
                using HttpClient client = hub.NewClient();
                using HttpResponseMessage reply = await client.GetAsync("rig", limit.Token);
                return reply.StatusCode == HttpStatusCode.Unauthorized;
            }
            catch (Exception)
            {
                return false;
            }
        }
    }
}
