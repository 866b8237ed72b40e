using System.Collections.Generic;
using UnityEngine;
using UnityEngine.Rendering;

namespace Deixis
{
    /// <summary>Decides which object a renderer is a part of.</summary>
    sealed class ObjectGrouping
    {
        readonly Dictionary<Transform, TrackedObject> known;
        readonly HashSet<Renderer> coarser = new HashSet<Renderer>();
        readonly List<Component> components = new List<Component>();
        Transform trackingSpace;
        int layers;

        public ObjectGrouping(Dictionary<Transform, TrackedObject> known) => this.known = known;

        public static Renderer[] Renderers() => All<Renderer>();

        public void Begin(Camera camera, Transform trackingSpace)
        {
            // A camera without a parent still carries the app's fades and menus.
            this.trackingSpace = trackingSpace != null || camera == null ? trackingSpace : camera.transform;
            layers = camera != null ? camera.cullingMask : ~0;
            coarser.Clear();
            foreach (LODGroup group in All<LODGroup>())
            {
                LOD[] levels = group.GetLODs();
                for (int level = 1; level < levels.Length; level++)
                    coarser.UnionWith(levels[level].renderers);
                if (levels.Length > 0) coarser.ExceptWith(levels[0].renderers);
            }
        }

        /// <summary>
        /// The root of the renderer's object, or null if the renderer is left out.
        /// </summary>
        public Transform Of(Renderer renderer)
        {
            if (!Parts.IsDrawn(renderer) || Parts.MeshOf(renderer) == null || coarser.Contains(renderer)
                || (layers >> renderer.gameObject.layer & 1) == 0
                || renderer.shadowCastingMode == ShadowCastingMode.ShadowsOnly || !Parts.IsVisible(renderer))
                return null;
            for (Transform at = renderer.transform; at != null; at = at.parent)
                if (at.TryGetComponent(out DeixisObject marker) && marker.ignore) return null;
            Transform body = null;
            for (Transform at = renderer.transform; at != null; at = at.parent)
            {
                bool marked = false, groups = false;
                at.GetComponents(components);
                foreach (Component component in components)
                {
                    marked |= component is DeixisObject || ThorObject.Is(component);
                    groups |= component is Rigidbody || component is LODGroup;
                }
                // An object that is picked up often becomes a child of the hand, and must keep its
                // identity.
                if (marked || known.ContainsKey(at) && (groups || at == renderer.transform)) return at;
                if (at == trackingSpace) return null;
                if (groups && body == null) body = at;
            }
            return body != null ? body : renderer.transform;
        }

        static T[] All<T>() where T : Object =>
#if UNITY_2022_3_OR_NEWER
            Object.FindObjectsByType<T>(FindObjectsSortMode.None);
#else
            Object.FindObjectsOfType<T>();
#endif
    }
}
