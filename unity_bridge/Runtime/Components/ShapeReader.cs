using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using Deixis.Core;
using UnityEngine;

namespace Deixis
{
    /// <summary>Copies objects' meshes and materials, each once, for another thread to pack.</summary>
    sealed class ShapeReader
    {
        readonly MaterialReader materials;
        // Lazy keeps a failure too, so a static batch is not fetched again for each of its parts.
        readonly Dictionary<Mesh, Lazy<MeshReader>> meshes = new Dictionary<Mesh, Lazy<MeshReader>>();
        string firstFault;
        int faults;

        public ShapeReader(int longestTexturePx) => materials = new MaterialReader(longestTexturePx);

        public string Problem => faults == 0 ? null
            : $"{faults} of the room's meshes cannot be read and are sent as boxes, such as "
            + $"{firstFault}. Tick Read/Write on their models, and turn off Static Batching.";

        /// <summary>Yields after each part. Adds nothing if no part at all can be read.</summary>
        public IEnumerable Read(TrackedObject item, List<Surface> surfaces)
        {
            var boxes = new List<Surface>();
            foreach (Renderer part in item.Renderers.Where(Parts.IsDrawn)
                .OrderBy(part => Parts.Order(part, item.Root), StringComparer.Ordinal).ToArray())
            {
                if (part == null || item.Root == null) continue;
                try
                {
                    surfaces.AddRange(Surfaces(part, item.Root).ToArray());
                }
                catch (Exception error)
                {
                    if (faults++ == 0)
                        firstFault = $"{item.Object.Name} ({DeixisException.FirstLine(error)})";
                    Material material = part.sharedMaterials.FirstOrDefault(MaterialReader.IsVisible);
                    var paint = new Paint();
                    if (material != null) paint.Colour = MaterialReader.Colour(material);
                    if (Box.Around(Parts.Corners(part, item.Root)) is Box box)
                        boxes.Add(box.ToSurface(paint));
                }
                yield return null;
            }
            if (surfaces.Count > 0) surfaces.AddRange(boxes);
        }

        IEnumerable<Surface> Surfaces(Renderer part, Transform root)
        {
            MeshReader mesh = MeshOf(part);
            Material[] slots = part.sharedMaterials;
            int first = part.isPartOfStaticBatch && part is MeshRenderer batched
                ? batched.subMeshStartIndex : 0;
            for (int slot = 0; slot < slots.Length && first + slot < mesh.Triangles.Length; slot++)
                if (MaterialReader.IsVisible(slots[slot]) && mesh.Triangles[first + slot].Length > 0)
                    yield return new Surface
                    {
                        Vertices = mesh.Vertices,
                        Triangles = mesh.Triangles[first + slot],
                        Paint = materials.Read(slots[slot]),
                        ToObject = Parts.ToObject(part, root),
                    };
        }

        MeshReader MeshOf(Renderer part)
        {
            if (part is SkinnedMeshRenderer skin)
            {
                var posed = new Mesh();
                try
                {
                    skin.BakeMesh(posed, true);
                    return new MeshReader(posed);
                }
                finally
                {
                    UnityEngine.Object.Destroy(posed);
                }
            }
            Mesh mesh = Parts.MeshOf(part);
            if (!meshes.ContainsKey(mesh)) meshes.Add(mesh, new Lazy<MeshReader>(() => new MeshReader(mesh)));
            return meshes[mesh].Value;
        }
    }
}
