using System;
using System.Collections.Generic;
using System.IO;
using System.Net.Http;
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
            using HttpClient client = hub.NewClient();
            while (true)
            {
                try
                {
                    string[] waiting = spool.WaitingGeometry();
                    refused.IntersectWith(waiting);
                    foreach (string path in waiting)
                        if (!refused.Contains(path)) await Upload(client, path, stop);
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

        async Task Upload(HttpClient client, string path, CancellationToken stop)
        {
            string url = "geometry/" + Path.GetFileNameWithoutExtension(path);
            using var limit = CancellationTokenSource.CreateLinkedTokenSource(stop);
            limit.CancelAfter(TimeoutMs + (int)(new FileInfo(path).Length / SlowestBytesPerMs));
            using var question = new HttpRequestMessage(HttpMethod.Head, url);
            using HttpResponseMessage known = await client.SendAsync(question, limit.Token);
            if (!known.IsSuccessStatusCode)
            {
                using var content = new ByteArrayContent(File.ReadAllBytes(path));
                using HttpResponseMessage reply = await client.PutAsync(url, content, limit.Token);
                if ((int)reply.StatusCode / 100 == 4)
                {
                    refused.Add(path);
                    string reason = Fields.Storable(await reply.Content.ReadAsStringAsync(), 500);
                    problems.Set(Topic, $"The hub refused the meshes in {path} ({reason}). "
                        + "Delete the file, and load the room again.");
                    return;
                }
                reply.EnsureSuccessStatusCode();
            }
            File.Delete(path);
        }
    }
}
