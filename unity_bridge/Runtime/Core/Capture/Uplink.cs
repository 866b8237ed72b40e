using System;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;

namespace Deixis.Core
{
    /// <summary>Stays connected, and says why when it cannot.</summary>
    sealed class Uplink
    {
        const int RetryMs = 500;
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
                    if (!stop.IsCancellationRequested) collector.Problems.Set("hub", Explain(error));
                }
                await Task.WhenAny(Task.Delay(RetryMs, stop));
            }
        }

        string Explain(Exception error)
        {
            const string kept = " Samples wait in the spool.";
            if (error is DeixisException)
                return $"The hub at {hub.Address} turned this agent away: {error.Message}{kept}";
            // A connection that takes too long is closed under the call that waits for it.
            bool timedOut = error is OperationCanceledException || error is ObjectDisposedException
                || (error.GetBaseException() as SocketException)?.SocketErrorCode == SocketError.OperationAborted;
            string cause = timedOut ? "it does not answer" : DeixisException.FirstLine(error);
            return $"No connection to the hub at {hub.Address} ({cause}). Start it, or correct Hub.{kept}";
        }
    }
}
