using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading.Tasks;

namespace Deixis.Core
{
    /// <summary>
    /// Sends the room once, moves each frame, and an arrangement when objects have settled.
    /// </summary>
    public sealed class SceneRecorder
    {
        public const int MostObjects = 60_000;
        const int LongestName = 190;
        const long RetryNs = 10 * HostClock.SecondNs;

        readonly Collector collector;
        readonly Func<byte[], string> keepGeometry;
        readonly SampleStream rooms, arrangements, moves;
        readonly List<SceneObject> objects = new List<SceneObject>();
        readonly HashSet<string> names = new HashSet<string>();
        string roomName, build;
        object mocapOrigin;
        bool roomDue, arrangementDue;
        int databaseChanges;
        long retryHostNs = long.MinValue;
        Dictionary<SceneObject, Box> shaped;
        Task<Dictionary<string, string>> packing;

        public SceneRecorder(Collector collector, Func<byte[], string> keepGeometry)
        {
            (this.collector, this.keepGeometry) = (collector, keepGeometry);
            rooms = collector.Open(StreamDescription.JsonState("room"));
            arrangements = collector.Open(StreamDescription.JsonState("arrangement"));
            moves = collector.Open(Streams.Moves());
        }

        public int Count => objects.Count;

        public bool IsPacking => packing != null;

        public bool IsSent => !roomDue && !arrangementDue;

        public bool CanReshape(Instant at) => !IsPacking && at.Ns >= retryHostNs;

        /// <summary>
        /// Begins a room. `mocapOrigin` is passed on unchanged from the load command.
        /// </summary>
        public void Begin(string name, string build, object mocapOrigin = null)
        {
            name = Fields.Storable(name);
            (roomName, this.build) = (name == "" ? "Untitled" : name, Fields.Storable(build));
            (this.mocapOrigin, packing, retryHostNs) = (mocapOrigin, null, long.MinValue);
            objects.Clear();
            names.Clear();
            // trimesh, which the hub reads geometry with, gives this name to a file's root.
            names.Add("world");
        }

        /// <summary>
        /// Adds an object, which is drawn as its box until it has geometry. A second Cup becomes
        /// Cup#2.
        /// </summary>
        public SceneObject Add(string name, Box box)
        {
            if (objects.Count == MostObjects)
                throw new DeixisException($"A room holds at most {MostObjects} objects. Group or "
                    + "ignore some with Deixis Object, and load it again.");
            string stem = Fields.Storable(name, LongestName), unique = stem = stem == "" ? "Unnamed" : stem;
            for (int copy = 2; !names.Add(unique); copy++)
                unique = FormattableString.Invariant($"{stem}#{copy}");
            var added = new SceneObject(unique, box);
            objects.Add(added);
            roomDue = true;
            return added;
        }

        /// <summary>Packs on a thread of its own. An object without surfaces is left as its box.</summary>
        public void Reshape(List<(SceneObject Object, Box Box, List<Surface> Surfaces)> shapes)
        {
            foreach (var shape in shapes) shape.Object.NeedsShape = false;
            shaped = shapes.ToDictionary(shape => shape.Object, shape => shape.Box);
            var byName = shapes.Where(shape => shape.Surfaces.Count > 0)
                .ToDictionary(shape => shape.Object.Name, shape => shape.Surfaces);
            packing = Task.Factory.StartNew(() => Pack(byName), TaskCreationOptions.LongRunning);
        }

        public void ArrangeNow() => arrangementDue = true;

        public void Record(Instant at)
        {
            if (packing != null && packing.IsCompleted) TakePacked(at);
            if (databaseChanges != (databaseChanges = collector.DatabaseChanges)) StartOver();
            if (objects.Count == 0) return;
            foreach (SceneObject each in objects) arrangementDue |= each.WantsArranging(at.Ns);
            // What a full queue has refused is sent later, and so is everything that depends on it.
            if (roomDue && rooms.Add(at, Room(at))) (roomDue, arrangementDue) = (false, true);
            if (!roomDue && arrangementDue) arrangementDue = !arrangements.Add(at, Arrangement(at));
            if (!IsSent) return;
            for (int index = 0; index < objects.Count; index++)
            {
                if (!objects[index].IsDisplaced) continue;
                objects[index].Pose.WriteTo(moves.Values);
                moves.Extra(0).UInt16(index + 1);
            }
            moves.Add(at);
        }

        Dictionary<string, string> Pack(Dictionary<string, List<Surface>> shapes)
        {
            try
            {
                Dictionary<string, string> hashes = GeometryPacker.Pack(shapes, keepGeometry);
                string boxed = shapes.Keys.FirstOrDefault(name => !hashes.ContainsKey(name));
                collector.Problems.Set("geometry", boxed == null ? null
                    : $"{boxed} is sent as a box: it has no sound triangle, or takes over 256 MiB. "
                    + "Repair or split its mesh.");
                return hashes;
            }
            catch (Exception error)
            {
                collector.Problems.Failed("geometry", error);
                return null;
            }
        }

        void TakePacked(Instant at)
        {
            Dictionary<string, string> hashes = packing.Result;
            packing = null;
            if (hashes == null) retryHostNs = at.Ns + RetryNs;
            foreach (var shape in shaped)
            {
                SceneObject each = shape.Key;
                each.NeedsShape |= hashes == null;
                if (hashes == null) continue;
                hashes.TryGetValue(each.Name, out string sha256);
                roomDue |= sha256 != each.Geometry
                    || shape.Value?.ToJson().ToString() != each.Box?.ToJson().ToString();
                (each.Geometry, each.Box) = (sha256, shape.Value);
            }
        }

        /// <summary>
        /// Sends the room and its geometry again, for a database that lacks them.
        /// </summary>
        void StartOver()
        {
            foreach (SceneObject each in objects) (each.Geometry, each.NeedsShape) = (null, true);
            (roomDue, packing) = (objects.Count > 0, null);
        }

        JsonObject Room(Instant at) => new JsonObject().With("name", roomName).With("build", build)
            .With("mocap_origin", mocapOrigin).With("objects", objects.ConvertAll(each => each.Describe()))
            .With("timecode", collector.Timecode.At(at)?.ToString());

        JsonObject Arrangement(Instant at)
        {
            var changes = new JsonObject();
            foreach (SceneObject each in objects) changes.Add(each.Name, each.Arrange());
            return new JsonObject { { "changes", changes } }
                .With("timecode", collector.Timecode.At(at)?.ToString());
        }
    }
}
