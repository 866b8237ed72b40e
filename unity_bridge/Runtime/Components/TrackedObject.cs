using System.Collections.Generic;
using System.Linq;
using Deixis.Core;
using UnityEngine;

namespace Deixis
{
    /// <summary>The Unity side of one object of the room.</summary>
    sealed class TrackedObject
    {
        public readonly Transform Root;
        public readonly ThorObject Thor;
        public readonly List<Renderer> Found = new List<Renderer>(), Renderers = new List<Renderer>();
        public readonly List<string> Beneath = new List<string>();
        DeixisObject marker;
        Box firstBox;
        long shapedPrint, lastPrint;

        public TrackedObject(Transform root) => (Root, Thor) = (root, ThorObject.On(root));

        /// <summary>Null until the object has been added to the room.</summary>
        public SceneObject Object { get; private set; }

        public string Name => marker != null && marker.objectName != "" ? marker.objectName : Root.name;

        public bool IsDrawn => Root != null && !(marker != null && marker.ignore)
            && Renderers.Exists(part => Parts.IsDrawn(part));

        public Box Box() => Core.Box.Around(
            Renderers.Where(Parts.IsDrawn).SelectMany(part => Parts.Corners(part, Root)));

        /// <summary>
        /// Marks the shape to be read again once it has changed and settled, as when a door opens.
        /// </summary>
        public void Inspect(ObjectGrouping grouping)
        {
            Root.TryGetComponent(out marker);
            Found.RemoveAll(part => part == null);
            // A hidden object keeps its parts, so that it is back in the very frame in which they
            // show.
            if (Found.Count == 0)
            {
                Renderers.RemoveAll(part => Parts.IsDrawn(part) && grouping.Of(part) != Root);
                return;
            }
            Renderers.Clear();
            Renderers.AddRange(Found);
            long print = 0;
            foreach (Renderer part in Renderers) print = unchecked(print + Parts.Fingerprint(part, Root));
            if (Object == null) (firstBox, shapedPrint) = (Box(), print);
            else if (print == lastPrint && print != shapedPrint)
                (Object.NeedsShape, shapedPrint) = (true, print);
            lastPrint = print;
        }

        public void Join(SceneRecorder recorder)
        {
            Object = recorder.Add(Name, firstBox);
            Object.Kind = marker != null && marker.kind != "" ? marker.kind : Thor?.Kind ?? "";
            var traits = new List<string>(Thor?.Traits() ?? Enumerable.Empty<string>());
            if (marker != null && marker.pickupable) traits.Insert(0, "pickupable");
            Object.Traits = traits.Distinct().ToArray();
        }

        public void Sample()
        {
            bool drawn = IsDrawn;
            Object.Place(drawn ? Root.WorldPose() : (Rigid?)null);
            if (!drawn) return;
            Thor?.Sample(Object);
            Object.SetHeld(marker != null && marker.held || Thor != null && Thor.IsHeld);
        }

        public void Move(Rigid pose)
        {
            if (!pose.IsSane) throw new DeixisException("That pose is over 100 km away. Give it in metres.");
            if (Renderers.Exists(part => part != null && part.isPartOfStaticBatch))
                throw new DeixisException($"{Object.Name} is static, and Unity would draw it where "
                    + "it was. Untick Static on it.");
            Root.SetPositionAndRotation(pose.Position.ToUnity(), pose.Rotation());
            if (!Root.TryGetComponent(out Rigidbody body)) return;
            (body.position, body.rotation) = (Root.position, Root.rotation);
            if (body.isKinematic) return;
            body.angularVelocity = Vector3.zero;
#if UNITY_6000_0_OR_NEWER
            body.linearVelocity = Vector3.zero;
#else
            body.velocity = Vector3.zero;
#endif
        }
    }
}
