using System;
using System.Collections.Generic;
using System.Linq;
using Deixis.Core;
using UnityEngine;

namespace Deixis
{
    /// <summary>Functions on a renderer that is a part of the object at `root`.</summary>
    static class Parts
    {
        static readonly List<Material> Materials = new List<Material>();

        public static bool IsDrawn(Renderer part) =>
            part != null && part.enabled && part.gameObject.activeInHierarchy;

        public static bool IsVisible(Renderer part)
        {
            part.GetSharedMaterials(Materials);
            return Materials.Exists(material => MaterialReader.IsVisible(material));
        }

        public static Mesh MeshOf(Renderer part) =>
            part is SkinnedMeshRenderer skin ? skin.sharedMesh
            : part is MeshRenderer && part.TryGetComponent(out MeshFilter filter) ? filter.sharedMesh
            : null;

        /// <summary>
        /// The transform from a part's mesh into the object's frame, which has no scale. It uses
        /// local values where it can, so that the result is the same wherever the object is.
        /// </summary>
        public static Affine ToObject(Renderer part, Transform root)
        {
            // A static batch's vertices have been placed already, and only its renderer knows how.
            if (part.isPartOfStaticBatch) return FromWorld(root) * part.localToWorldMatrix.ToAffine();
            Affine chain = Affine.Of(Rigid.Identity);
            for (Transform at = part.transform; at != root; at = at.parent)
            {
                if (at == null) return FromWorld(root) * part.transform.localToWorldMatrix.ToAffine();
                Rigid local = Conversions.ToRigid(at.localPosition, at.localRotation);
                chain = Affine.Of(local, at.localScale.ToVec()) * chain;
            }
            return Scale(root) * chain;
        }

        public static IEnumerable<Vec> Corners(Renderer part, Transform root)
        {
            bool own = part is MeshRenderer && !part.isPartOfStaticBatch && MeshOf(part) != null;
            Bounds bounds = own ? MeshOf(part).bounds : part.bounds;
            Affine toObject = own ? ToObject(part, root) : FromWorld(root);
            return new Box(bounds.center.ToVec(), bounds.extents.ToVec()).Corners.Select(toObject.Place);
        }

        /// <summary>A hash of a part's mesh, materials and place within the object.</summary>
        public static long Fingerprint(Renderer part, Transform root)
        {
            Affine placed = ToObject(part, root);
            long print = MeshOf(part)?.GetHashCode() ?? 0;
            print = Mix(Mix(Mix(Mix(print, placed.X), placed.Y), placed.Z), placed.Origin);
            part.GetSharedMaterials(Materials);
            foreach (Material material in Materials)
            {
                if (!MaterialReader.IsVisible(material)) continue;
                print += MaterialReader.Texture(material)?.GetHashCode() ?? 0;
                print = Mix(print, MaterialReader.Colour(material));
            }
            return print;
        }

        /// <summary>A key that sorts parts in the order of the hierarchy.</summary>
        public static string Order(Renderer part, Transform root)
        {
            string order = "";
            for (Transform at = part.transform; at != root && at != null; at = at.parent)
                order = (char)at.GetSiblingIndex() + order;
            return order;
        }

        static Affine FromWorld(Transform root) => Affine.Of(root.WorldPose().Inverse);

        static Affine Scale(Transform root)
        {
            var product = new Vec(1, 1, 1);
            for (Transform at = root; at != null; at = at.parent)
            {
                Vector3 scale = at.localScale;
                product = new Vec(product.X * scale.x, product.Y * scale.y, product.Z * scale.z);
            }
            Affine plain = Affine.Of(Rigid.Identity, product);
            // A turned child of a stretched parent is sheared.
            Affine real = FromWorld(root) * root.localToWorldMatrix.ToAffine();
            double off = (real.X - plain.X).Length + (real.Y - plain.Y).Length + (real.Z - plain.Z).Length;
            return off < 1e-5 * product.Length ? plain : new Affine(real.X, real.Y, real.Z, default);
        }

        static long Mix(long print, Vec v) => Mix(Mix(Mix(print, v.X), v.Y), v.Z);

        static long Mix(long print, double value) =>
            unchecked((print ^ print >> 29) * 1_000_003 + (long)Math.Round(value * 1e3));
    }
}
