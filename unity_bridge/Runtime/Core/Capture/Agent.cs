using System;
using System.Threading;
using System.Threading.Tasks;

namespace Deixis.Core
{
    /// <summary>Spools what its collector gathers, and sends it, all off the caller's thread.</summary>
    public sealed class Agent : IDisposable
    {
        const int TickMs = 100, RetryMs = 1000, StopMs = 10_000;
        // An idle hub acknowledges a tick after 2 s, when it can no longer belong to a new session.
        const int DrainMs = 3000;
        const string Topic = "agent";

        public readonly Collector Collector;
        readonly Hub hub;
        readonly string spoolFolder;
        readonly long spoolLimitBytes;
        readonly Thread thread;
        readonly ManualResetEventSlim stopping = new ManualResetEventSlim();
        readonly TaskCompletionSource<Spool> opened = new TaskCompletionSource<Spool>();
        volatile bool paused;
        long pausedHostNs;

        public Agent(string name, string hubAddress, string token, string spoolFolder, long spoolLimitBytes)
        {
            if (spoolLimitBytes <= 0) throw new DeixisException("The spool has no room. Raise Spool Gb.");
            Collector = new Collector(name, new HostClock());
            hub = new Hub(hubAddress, token);
            (this.spoolFolder, this.spoolLimitBytes) = (spoolFolder, spoolLimitBytes);
            thread = new Thread(Run) { Name = "Deixis spool", IsBackground = true };
            thread.Start();
        }

        /// <summary>Waits for the disk, so it is not for the render thread.</summary>
        public string KeepGeometry(byte[] glb)
        {
            Spool spool = opened.Task.Result;
            lock (opened) return spool.KeepGeometry(glb);
        }

        /// <summary>
        /// Call it when the app pauses, since it may then be suspended or ended without notice.
        /// </summary>
        public void SetPaused(bool now)
        {
            if (now == paused) return;
            if (now) pausedHostNs = Collector.Clock.Now().Ns;
            else
            {
                Collector.Clock.BeginEpoch();
                Collector.ReportGap("app_paused", "Unity was paused, or the headset was off.", pausedHostNs);
            }
            paused = now;
        }

        /// <summary>Writes the closing tick, and gives a connected hub 3 s to take the rest.</summary>
        public void Dispose()
        {
            stopping.Set();
            if (!thread.Join(StopMs))
                Collector.Problems.Log($"The disk of {spoolFolder} hangs. The last samples may be lost.");
        }

        void Run()
        {
            Spool spool = null;
            while (!Try(() => spool = new Spool(spoolFolder, spoolLimitBytes, Collector.Problems)))
                if (stopping.Wait(RetryMs))
                {
                    opened.SetCanceled();
                    return;
                }
            opened.SetResult(spool);
            using var ending = new CancellationTokenSource();
            var uplink = new Uplink(hub, Collector, spool);
            Task sending = Task.Run(() => uplink.Run(ending.Token));
            while (!stopping.Wait(TickMs))
            {
                Try(() => Append(spool, uplink, closing: false));
                if (!sending.IsFaulted) continue;
                Collector.Problems.Failed("hub", sending.Exception);
                sending = Task.Run(() => uplink.Run(ending.Token));
            }
            Try(() => Drain(spool, uplink));
            Try(() =>
            {
                ending.Cancel();
                using (spool) sending.Wait(RetryMs);
            });
        }

        Tick Append(Spool spool, Uplink uplink, bool closing)
        {
            int answered = Collector.Commands.Answered;
            Tick tick = spool.Append(declareAll => Collector.TakeTick(declareAll, closing));
            Collector.Commands.Release(answered);
            uplink.Wake();
            if (paused && !uplink.Connected) spool.Sync();
            return tick;
        }

        void Drain(Spool spool, Uplink uplink)
        {
            while (!Append(spool, uplink, closing: true).Closing) { }
            bool Delivered() => spool.IsEmpty && spool.WaitingGeometry().Length == 0;
            for (int ms = 0; ms < DrainMs && uplink.Connected && !Delivered(); ms += TickMs)
                Thread.Sleep(TickMs);
            if (!Delivered())
                Collector.Problems.Log($"Unsent samples stay in {spoolFolder} for the next start.");
        }

        bool Try(Action step)
        {
            try
            {
                step();
                Collector.Problems.Set(Topic, null);
                return true;
            }
            catch (Exception error)
            {
                if (error is DeixisException) Collector.Problems.Set(Topic, error.Message);
                else Collector.Problems.Failed(Topic, error);
                return false;
            }
        }
    }
}
