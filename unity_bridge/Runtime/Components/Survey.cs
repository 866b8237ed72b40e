using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using Deixis.Core;
using UnityEngine;

namespace Deixis
{
    /// <summary>Scans a part of the scene each frame, for new objects and changed shapes.</summary>
    sealed class Survey
    {
        public const string NothingToDraw = "The scene has no mesh that the camera draws, outside "
            + "its tracking space. Load a room, or correct Tracking Space.";
        const long IntervalNs = 250 * HostClock.MillisecondNs;

        readonly DeixisAgent agent;
        readonly SceneRecorder recorder;
        readonly Dictionary<Transform, Prop> known = new Dictionary<Transform, Prop>();
        readonly List<Prop> recorded = new List<Prop>(), visiting = new List<Prop>();
        readonly Owners owners;
        (string Name, object MocapOrigin)? nextRoom;
        IEnumerator round;
        Instant now;
        long restUntilNs;
        int longestTexturePx;

        public Survey(DeixisAgent agent, SceneRecorder recorder)
        {
            (this.agent, this.recorder) = (agent, recorder);
            owners = new Owners(known);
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
            foreach (Prop prop in recorded) prop.Sample();
            recorded.RemoveAll(prop => prop.Root == null);
        }

        public Prop Find(string name) => recorded.Find(prop => prop.Object.Name == name && prop.IsDrawn)
            ?? throw new DeixisException(
                $"The room has no object {name} just now. Reset it, or name another.");

        IEnumerator Round()
        {
            foreach (Prop prop in known.Values) prop.Found.Clear();
            owners.Begin(agent.HeadCamera, agent.TrackingSpace);
            foreach (Renderer renderer in Owners.Renderers())
            {
                if (owners.Of(renderer) is Transform root)
                {
                    if (!known.TryGetValue(root, out Prop prop)) known.Add(root, prop = new Prop(root));
                    prop.Found.Add(renderer);
                }
                yield return null;
            }
            visiting.Clear();
            visiting.AddRange(known.Values);
            foreach (Prop prop in visiting)
            {
                if (prop.Root == null) known.Remove(prop.Root);
                else prop.Inspect(owners);
                yield return null;
            }
            AddNew();
            visiting.RemoveAll(prop => prop.Object == null);
            if (recorder.CanReshape(now) && visiting.Exists(prop => prop.Object.NeedsShape && prop.IsDrawn))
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
            foreach (Prop prop in visiting.Where(prop => prop.Object == null && prop.IsDrawn)
                .OrderBy(prop => prop.Name, StringComparer.Ordinal).ThenBy(prop => prop.Root.position.x)
                .ThenBy(prop => prop.Root.position.z).ThenBy(prop => prop.Root.position.y))
            {
                prop.Join(recorder);
                if (prop.Thor != null && prop.Thor.Kind == null) Problems.Set("thor", ThorObject.Stripped);
                recorded.Add(prop);
            }
            Problems.Set("room", recorder.Count == 0 ? NothingToDraw : null);
        }

        IEnumerator ReadShapes()
        {
            var reader = new ShapeReader(longestTexturePx);
            var shapes = new List<(SceneObject, Box, List<Surface>)>();
            int databaseChanges = agent.Core.Collector.DatabaseChanges;
            foreach (Prop prop in visiting.Where(prop => prop.Object.NeedsShape && prop.IsDrawn))
            {
                var surfaces = new List<Surface>();
                Box box = prop.Box();
                foreach (object step in reader.Read(prop, surfaces)) yield return step;
                shapes.Add((prop.Object, box, surfaces));
            }
            if (databaseChanges != agent.Core.Collector.DatabaseChanges) yield break;
            if (reader.Problem != null) Problems.Set("meshes", reader.Problem);
            recorder.Reshape(shapes);
        }

        IEnumerator AskReceptacles()
        {
            foreach (Prop prop in visiting) prop.Beneath.Clear();
            foreach (Prop prop in visiting)
            {
                if (prop.Thor == null || !prop.IsDrawn) continue;
                foreach (Component held in prop.Thor.Contents())
                    if (held != null && known.TryGetValue(held.transform, out Prop above))
                        above.Beneath.Add(prop.Object.Name);
                yield return null;
            }
            foreach (Prop prop in visiting) prop.Object.RestOn(prop.Beneath);
        }
    }
}
