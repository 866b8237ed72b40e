using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using Deixis.Core;
using UnityEngine;

namespace Deixis
{
    /// <summary>Scans a part of the scene each frame, for new objects and changed shapes.</summary>
    sealed class SceneScanner
    {
        public const string NothingToDraw = "The scene has no mesh that the camera draws, outside "
            + "its tracking space. Load a room, or correct Tracking Space.";
        const long IntervalNs = 250 * HostClock.MillisecondNs;

        readonly DeixisAgent agent;
        readonly SceneRecorder recorder;
        readonly Dictionary<Transform, TrackedObject> known = new Dictionary<Transform, TrackedObject>();
        readonly List<TrackedObject> recorded = new List<TrackedObject>();
        readonly List<TrackedObject> visiting = new List<TrackedObject>();
        readonly ObjectGrouping grouping;
        (string Name, object MocapOrigin)? nextRoom;
        IEnumerator round;
        Instant now;
        long restUntilNs;
        int longestTexturePx;

        public SceneScanner(DeixisAgent agent, SceneRecorder recorder)
        {
            (this.agent, this.recorder) = (agent, recorder);
            grouping = new ObjectGrouping(known);
        }

        public bool HasFinishedOnce { get; private set; }

        Problems Problems => agent.Core.Collector.Problems;

        /// <summary>
        /// Begins a new room. Until it is scanned the old one stays, with its removed objects
        /// absent.
        /// </summary>
        public void Restart(string room, object mocapOrigin)
        {
            nextRoom = (room, mocapOrigin);
            (round, restUntilNs, HasFinishedOnce) = (null, long.MinValue, false);
            known.Clear();
        }

        public void Step(Instant at, long budgetNs, int longestTexturePx)
        {
            (now, this.longestTexturePx) = (at, longestTexturePx);
            if (round == null && at.Ns < restUntilNs) return;
            round ??= Round();
            long untilNs = agent.Core.Collector.Clock.Now().Ns + budgetNs;
            // A scan that has thrown an exception has ended too.
            while (round.MoveNext())
                if (agent.Core.Collector.Clock.Now().Ns >= untilNs) return;
            (round, restUntilNs) = (null, at.Ns + IntervalNs);
        }

        public void Sample()
        {
            foreach (TrackedObject item in recorded) item.Sample();
            recorded.RemoveAll(item => item.Root == null);
        }

        public TrackedObject Find(string name) =>
            recorded.Find(item => item.Object.Name == name && item.IsDrawn)
            ?? throw new DeixisException(
                $"The room has no object {name} just now. Reset it, or name another.");

        IEnumerator Round()
        {
            foreach (TrackedObject item in known.Values) item.Found.Clear();
            grouping.Begin(agent.HeadCamera, agent.TrackingSpace);
            foreach (Renderer renderer in ObjectGrouping.Renderers())
            {
                if (grouping.Of(renderer) is Transform root)
                {
                    if (!known.TryGetValue(root, out TrackedObject item))
                        known.Add(root, item = new TrackedObject(root));
                    item.Found.Add(renderer);
                }
                yield return null;
            }
            visiting.Clear();
            visiting.AddRange(known.Values);
            foreach (TrackedObject item in visiting)
            {
                if (item.Root == null) known.Remove(item.Root);
                else item.Inspect(grouping);
                yield return null;
            }
            AddNew();
            visiting.RemoveAll(item => item.Object == null);
            if (recorder.CanReshape(now) && visiting.Exists(item => item.Object.NeedsShape && item.IsDrawn))
                for (IEnumerator reading = ReadShapes(); reading.MoveNext();) yield return null;
            HasFinishedOnce = true;
            for (IEnumerator asking = AskReceptacles(); asking.MoveNext();) yield return null;
        }

        /// <summary>
        /// Adds all new objects in one frame, since each frame that adds any sends the whole room.
        /// </summary>
        void AddNew()
        {
            if (nextRoom != null)
            {
                string build =
                    $"{Application.productName} {Application.version}, Unity {Application.unityVersion}";
                recorder.Begin(nextRoom.Value.Name, build, nextRoom.Value.MocapOrigin);
                recorded.Clear();
                nextRoom = null;
                Problems.Set("meshes", null);
            }
            // Unity lists them in any order, and namesakes must be numbered alike at each load.
            foreach (TrackedObject item in visiting.Where(item => item.Object == null && item.IsDrawn)
                .OrderBy(item => item.Name, StringComparer.Ordinal).ThenBy(item => item.Root.position.x)
                .ThenBy(item => item.Root.position.z).ThenBy(item => item.Root.position.y))
            {
                item.Join(recorder);
                if (item.Thor != null && item.Thor.Kind == null) Problems.Set("thor", ThorObject.Stripped);
                recorded.Add(item);
            }
            Problems.Set("room", recorder.Count == 0 ? NothingToDraw : null);
        }

        IEnumerator ReadShapes()
        {
            var reader = new ShapeReader(longestTexturePx);
            var shapes = new List<(SceneObject, Box, List<Surface>)>();
            int databaseChanges = agent.Core.Collector.DatabaseChanges;
            foreach (TrackedObject item in visiting.Where(item => item.Object.NeedsShape && item.IsDrawn))
            {
                var surfaces = new List<Surface>();
                Box box = item.Box();
                foreach (object step in reader.Read(item, surfaces)) yield return step;
                shapes.Add((item.Object, box, surfaces));
            }
            if (databaseChanges != agent.Core.Collector.DatabaseChanges) yield break;
            if (reader.Problem != null) Problems.Set("meshes", reader.Problem);
            recorder.Reshape(shapes);
        }

        IEnumerator AskReceptacles()
        {
            foreach (TrackedObject item in visiting) item.Beneath.Clear();
            foreach (TrackedObject item in visiting)
            {
                if (item.Thor == null || !item.IsDrawn) continue;
                foreach (Component held in item.Thor.Contents())
                    if (held != null && known.TryGetValue(held.transform, out TrackedObject above))
                        above.Beneath.Add(item.Object.Name);
                yield return null;
            }
            foreach (TrackedObject item in visiting) item.Object.RestOn(item.Beneath);
        }
    }
}
