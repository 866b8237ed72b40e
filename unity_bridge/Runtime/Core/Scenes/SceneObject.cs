using System;
using System.Collections.Generic;
using System.Linq;

namespace Deixis.Core
{
    /// <summary>An object of the room. Tell it its state each frame, in Unity's axes.</summary>
    public sealed class SceneObject
    {
        const long RestNs = 500 * HostClock.MillisecondNs;

        public readonly string Name;
        public string Kind = "";
        public string[] Traits = { };
        public bool NeedsShape = true;

        internal Box Box;
        internal string Geometry;

        readonly SortedDictionary<string, bool> switches =
            new SortedDictionary<string, bool>(StringComparer.Ordinal);
        readonly SortedDictionary<string, float> numbers =
            new SortedDictionary<string, float>(StringComparer.Ordinal);
        string[] restsOn = { };
        bool absent = true, switched, sliding, slid, differs;
        Rigid arranged, still;
        long stillSinceNs;
        JsonObject described;

        internal SceneObject(string name, Box box) => (Name, Box) = (name, box);

        /// <summary>In the scene's axes.</summary>
        internal Rigid Pose { get; private set; } = Rigid.Identity;

        internal bool IsDisplaced => !absent && !Pose.IsNear(arranged);

        /// <summary>Sets the pose. Null means that the object is removed or not drawn.</summary>
        public void Place(Rigid? pose)
        {
            bool gone = !(pose?.IsSane ?? false);
            switched |= gone != absent;
            absent = gone;
            if (!gone) Pose = Axes.Scene(pose.Value);
        }

        public void SetState(string name, bool on)
        {
            switched |= !switches.TryGetValue(name, out bool before) || before != on;
            switches[name] = on;
        }

        /// <summary>Most things are never held, so this state is left out while it is off.</summary>
        public void SetHeld(bool held)
        {
            if (held) SetState("held", true);
            else switched |= switches.Remove("held");
        }

        /// <summary>A number is sent once it has stopped changing, as a door's openness does.</summary>
        public void SetState(string name, float value)
        {
            if (!(Math.Abs(value) < 1e6) || numbers.TryGetValue(name, out float before) && before == value)
                return;
            numbers[name] = value;
            sliding = true;
        }

        public void RestOn(ICollection<string> names)
        {
            if (names.Count == 0 && restsOn.Length == 0) return;
            string[] sorted = names.Distinct().OrderBy(name => name, StringComparer.Ordinal).ToArray();
            switched |= !sorted.SequenceEqual(restsOn);
            restsOn = sorted;
        }

        /// <summary>Call it each frame: it keeps track of how long nothing has moved.</summary>
        internal bool WantsArranging(long hostNs)
        {
            if (sliding || !Pose.IsNear(still)) (still, stillSinceNs) = (Pose, hostNs);
            (slid, sliding) = (slid || sliding, false);
            return switched || hostNs - stillSinceNs >= RestNs && (slid || IsDisplaced);
        }

        /// <summary>With the state in which it was first described.</summary>
        internal JsonObject Describe()
        {
            if (described == null) (described, arranged, switched, slid) = (State(), Pose, false, false);
            JsonObject whole = new JsonObject().With("name", Name).With("kind", Fields.Storable(Kind))
                .With("traits", Traits).With("geometry", Geometry).With("box", Box?.ToJson());
            foreach (var field in described) whole.Add(field.Key, field.Value);
            return whole;
        }

        /// <summary>The object's state, or null if it is as the room describes it.</summary>
        internal JsonObject Arrange()
        {
            if (switched || slid || IsDisplaced)
            {
                (arranged, still, switched, slid) = (Pose, Pose, false, false);
                differs = State().ToString() != described.ToString();
            }
            return differs ? State() : null;
        }

        JsonObject State()
        {
            var states = new JsonObject();
            foreach (var state in switches) states.Add(state.Key, state.Value);
            foreach (var state in numbers) states.Add(state.Key, state.Value);
            return new JsonObject { { "pose", Pose.ToArray() } }
                .With("rests_on", restsOn).With("states", states).With("absent", absent);
        }
    }
}
