using System;
using System.Collections.Generic;
using System.IO;
using System.Threading;
using System.Threading.Tasks;

namespace Deixis.Core
{
    /// <summary>Hands the spool's geometry files to the hub, and then deletes them.</summary>
    sealed class GeometryUploader
    {
        const int LookMs = 200, RetryMs = 3000, TimeoutMs = 30_000, SlowestBytesPerMs = 200;
        const string Topic = "geometry upload";
        readonly Hub hub;
        readonly Spool spool;
        readonly Problems problems;
        // These are tried again on the next connection, and hold up no other file.
        readonly HashSet<string> refused = new HashSet<string>();

        public GeometryUploader(Hub hub, Spool spool, Problems problems) =>
            (this.hub, this.spool, this.problems) = (hub, spool, problems);

        public async Task Run(CancellationToken stop)
        {
            while (true)
            {
                try
                {
                    string[] waiting = spool.WaitingGeometry();
                    refused.IntersectWith(waiting);
                    foreach (string path in waiting)
                        if (!refused.Contains(path)) await Upload(path, stop);
                    if (refused.Count == 0) problems.Set(Topic, null);
                }
                catch (Exception error) when (!stop.IsCancellationRequested)
                {
                    problems.Set(Topic, "The room's meshes have not reached the hub "
                        + $"({DeixisException.FirstLine(error)}). They wait in the spool.");
                    await Task.Delay(RetryMs, stop);
                }
                await Task.Delay(LookMs, stop);
            }
        }

        async Task Upload(string path, CancellationToken stop)
        {
            string url = "geometry/" + Path.GetFileNameWithoutExtension(path);
            using var limit = CancellationTokenSource.CreateLinkedTokenSource(stop);
            limit.CancelAfter(TimeoutMs + (int)(new FileInfo(path).Length / SlowestBytesPerMs));
            if ((await hub.Call("HEAD", url, Array.Empty<byte>(), limit.Token)).Status != 200)
            {
                (int status, string text) = await hub.Call("PUT", url, File.ReadAllBytes(path), limit.Token);
                if (status / 100 == 4)
                {
                    refused.Add(path);
                    problems.Set(Topic, $"The hub refused the meshes in {path} ({Fields.Storable(text, 500)}). "
                        + "Delete the file, and load the room again.");
                    return;
                }
                if (status / 100 != 2) throw new IOException($"it answers with HTTP status {status}");
            }
            File.Delete(path);
        }
    }
}
