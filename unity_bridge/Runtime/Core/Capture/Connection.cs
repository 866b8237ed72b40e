using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Net.WebSockets;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

namespace Deixis.Core
{
    /// <summary>One socket to the hub: sends the spool, takes acks, and probes the clock.</summary>
    sealed class Connection : IDisposable
    {
        const int TimeoutMs = 5000, WindowBytes = 16 << 20, MaxMessageBytes = 64 << 20;
        // Back-to-back pings find both processes awake, which makes the best trip short and even.
        const int PingsPerBurst = 8, BurstIntervalMs = 500, BurstsPerReport = 4;

        readonly Hub hub;
        readonly Collector collector;
        readonly Spool spool;
        readonly SemaphoreSlim wake, sending = new SemaphoreSlim(1), ponged = new SemaphoreSlim(0);
        readonly CancellationTokenSource ending;
        readonly List<InFlight> inFlight = new List<InFlight>();
        readonly byte[] received = new byte[8192];
        WebSocket socket;
        (JsonObject Message, Instant At) pong;
        volatile Probe reported;

        public Connection(
            Hub hub, Collector collector, Spool spool, SemaphoreSlim wake, CancellationToken stop)
        {
            (this.hub, this.collector, this.spool, this.wake) = (hub, collector, spool, wake);
            ending = CancellationTokenSource.CreateLinkedTokenSource(stop);
        }

        long InFlightBytes
        {
            get { lock (inFlight) return inFlight.Sum(sent => (long)sent.Bytes); }
        }

        public async Task Greet()
        {
            ending.CancelAfter(TimeoutMs);
            socket = await hub.OpenSocket(ending.Token);
            await Send(Messages.Hello(collector.Name, collector.Run));
            string databaseId = (await Receive()).Message.Get<string>("database_id");
            ending.CancelAfter(Timeout.Infinite);
            if (!Fields.IsId(databaseId)) throw new FormatException("its database id is malformed");
            if (spool.Rewind(databaseId)) collector.NoteDatabaseChange();
        }

        /// <summary>Ends with the first failure, once every other part has stopped.</summary>
        public async Task Serve()
        {
            var parts = new[]
            {
                Listen(), ProbeClock(), Deliver(),
                new GeometryUploader(hub, spool, collector.Problems).Run(ending.Token),
            };
            Task first = await Task.WhenAny(parts);
            ending.Cancel();
            try { await Task.WhenAll(parts); }
            catch (Exception) { await first; }
        }

        public void Dispose()
        {
            ending.Cancel();
            ending.Dispose();
            socket?.Dispose();
        }

        async Task Deliver()
        {
            // The hub needs a clock probe before it can time any tick.
            while (reported == null) await wake.WaitAsync(ending.Token);
            await Send(Messages.Subscribe("timecode"));
            JsonObject offer = null;
            string[] shown = { };
            while (true)
            {
                if (offer != collector.Commands.Offered) await Send(offer = collector.Commands.Offered);
                string[] problems = collector.Problems.All();
                if (!problems.SequenceEqual(shown)) await Send(Messages.Status(shown = problems));
                bool sent = InFlightBytes < WindowBytes && await SendTick();
                while (collector.Commands.TryTakeReply(out JsonObject reply)) await Send(reply);
                if (sent) await Task.Yield();
                else await wake.WaitAsync(ending.Token);
            }
        }

        async Task<bool> SendTick()
        {
            if (!(spool.Read(out Spool.Position after) is byte[] message)) return false;
            Tick tick = Tick.FromBytes(message);
            long? hostNs = tick.Run == collector.Run ? tick.HostNs : (long?)null;
            lock (inFlight)
                inFlight.Add(new InFlight
                {
                    Run = tick.Run, Sequence = tick.Sequence, HostNs = hostNs,
                    Bytes = message.Length, After = after,
                });
            await Send(message, WebSocketMessageType.Binary);
            return true;
        }

        async Task Listen()
        {
            while (true)
            {
                (JsonObject message, Instant at) = await Receive();
                switch (message["type"])
                {
                    case "pong":
                        pong = (message, at);
                        ponged.Release();
                        break;
                    case "ack":
                        Acknowledge(message.Get<string>("run"), message.Get<long>("sequence"), message["hold"] as string);
                        break;
                    case "timecode" when reported != null:
                        collector.Timecode.Hear(message["running"] as JsonObject, reported);
                        break;
                    case "command":
                        collector.Commands.Hear(message);
                        break;
                }
            }
        }

        void Acknowledge(string run, long sequence, string hold)
        {
            InFlight last;
            lock (inFlight)
            {
                int index = inFlight.FindIndex(sent => sent.Run == run && sent.Sequence == sequence);
                if (index < 0) return;
                last = inFlight[index];
                inFlight.RemoveRange(0, index + 1);
            }
            spool.Acknowledge(last.After, last.HostNs, hold);
            Uplink.Wake(wake);
        }

        async Task ProbeClock()
        {
            Probe best = null;
            for (int burst = 0; ; burst++)
            {
                for (int ping = 0; ping < PingsPerBurst; ping++)
                    if (await Ping() is Probe probe
                        && (best?.Epoch != probe.Epoch || probe.RoundTripNs < best.RoundTripNs))
                        best = probe;
                if (best != null && (burst % BurstsPerReport == 0 || best.Epoch != reported?.Epoch))
                {
                    await Send(Messages.Clock(best));
                    (reported, best) = (best, null);
                    Uplink.Wake(wake);
                }
                ending.CancelAfter(Timeout.Infinite);
                await Task.Delay(BurstIntervalMs, ending.Token);
            }
        }

        /// <summary>Null if the host slept meanwhile.</summary>
        async Task<Probe> Ping()
        {
            // A ping waits behind the ticks sent before it, up to a full window on a slow link.
            ending.CancelAfter(TimeoutMs + (int)(InFlightBytes / 1000));
            Instant sent = await Send(Messages.Ping());
            await ponged.WaitAsync(ending.Token);
            return pong.At.Epoch == sent.Epoch ? new Probe(sent, pong.Message, pong.At.Ns) : null;
        }

        Task<Instant> Send(JsonObject message) =>
            Send(Encoding.UTF8.GetBytes(message.ToString()), WebSocketMessageType.Text);

        async Task<Instant> Send(byte[] message, WebSocketMessageType type)
        {
            await sending.WaitAsync(ending.Token);
            try
            {
                Instant sent = collector.Clock.Now();
                await socket.SendAsync(new ArraySegment<byte>(message), type, true, ending.Token);
                return sent;
            }
            finally
            {
                sending.Release();
            }
        }

        async Task<(JsonObject Message, Instant At)> Receive()
        {
            var text = new MemoryStream();
            WebSocketReceiveResult part;
            do
            {
                part = await socket.ReceiveAsync(new ArraySegment<byte>(received), ending.Token);
                if (part.MessageType == WebSocketMessageType.Close) throw new IOException("it has closed");
                if (text.Length > MaxMessageBytes) throw new IOException("it sent an endless message");
                text.Write(received, 0, part.Count);
            } while (!part.EndOfMessage);
            Instant at = collector.Clock.Now();
            JsonObject message = JsonReader.Read(Encoding.UTF8.GetString(text.ToArray()));
            if (message["type"] is "refusal") throw new DeixisException(message.Get<string>("reason"));
            return (message, at);
        }

        sealed class InFlight
        {
            public string Run;
            public long Sequence;
            public long? HostNs;
            public int Bytes;
            public Spool.Position After;
        }
    }
}
