using Deixis.Core;
using UnityEngine;
using UnityEngine.SceneManagement;

namespace Deixis
{
    /// <summary>Sends the room and its objects' poses, and obeys load, reset and move.</summary>
    [DisallowMultipleComponent]
    public sealed class DeixisScene : DeixisSource
    {
        [Tooltip("Larger textures are scaled down to this.")]
        [Range(16, 4096)]
        public int longestTexturePx = 512;
        [Tooltip("The time in each frame that may go to finding objects and reading meshes.")]
        [Range(0.1f, 50)]
        public float budgetMs = 1;

        SceneRecorder recorder;
        SceneScanner scanner;
        SceneCommands orders;
        Scene? surveyed;

        protected override void Begin()
        {
            recorder = new SceneRecorder(Agent.Core.Collector, Agent.Core.KeepGeometry);
            scanner = new SceneScanner(Agent, recorder);
            orders = new SceneCommands(Agent.Core.Collector.Commands, scanner, recorder);
            surveyed = null;
        }

        protected override void Record(Instant at)
        {
            Scene active = SceneManager.GetActiveScene();
            if (surveyed != active)
            {
                surveyed = active;
                string room = SceneCommands.RoomName(active.name);
                scanner.Restart(room, orders.MocapOrigin(room));
            }
            try
            {
                orders.Start(at);
                scanner.Step(at, (long)(budgetMs * HostClock.MillisecondNs), longestTexturePx);
            }
            finally
            {
                // A fault in reading meshes must not cost the poses.
                scanner.Sample();
                recorder.Record(at);
                orders.Finish(at);
            }
        }
    }
}
