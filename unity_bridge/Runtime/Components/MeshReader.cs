using System;
using System.Linq;
using Deixis.Core;
using UnityEngine;
#if UNITY_2021_2_OR_NEWER
using System.Collections.Generic;
using UnityEngine.Rendering;
#endif

namespace Deixis
{
    /// <summary>
    /// Copies a mesh, also one that exists only on the graphics card, as most imported ones do.
    /// </summary>
    sealed class MeshReader
    {
        public readonly Vertices Vertices = new Vertices();
        /// <summary>The triangles of each submesh. Lines and points have none.</summary>
        public readonly int[][] Triangles;

        public MeshReader(Mesh mesh)
        {
            Func<int, int[]> triangles = mesh.isReadable ? FromMemory(mesh) : FromGraphicsCard(mesh);
            Triangles = Enumerable.Range(0, mesh.subMeshCount)
                .Select(sub =>
                    mesh.GetTopology(sub) == MeshTopology.Triangles ? triangles(sub) : Array.Empty<int>())
                .ToArray();
        }

        Func<int, int[]> FromMemory(Mesh mesh)
        {
            Vertices.Positions = Rows(mesh.vertices, 3, (at, axis) => at[axis]) ?? Array.Empty<float>();
            Vertices.Uvs = Rows(mesh.uv, 2, (uv, axis) => uv[axis]);
            Vertices.Colours = Rows(mesh.colors, 3, (colour, channel) => colour[channel]);
            return sub => mesh.GetTriangles(sub);
        }

        static float[] Rows<T>(T[] items, int columns, Func<T, int, float> value)
        {
            var rows = new float[items.Length * columns];
            for (int at = 0; at < rows.Length; at++) rows[at] = value(items[at / columns], at % columns);
            return rows.Length > 0 ? rows : null;
        }

#if UNITY_2021_2_OR_NEWER
        Func<int, int[]> FromGraphicsCard(Mesh mesh)
        {
            var buffers = new Dictionary<int, byte[]>();
            float[] Attribute(VertexAttribute attribute, int columns)
            {
                if (!mesh.HasVertexAttribute(attribute)) return null;
                int stream = mesh.GetVertexAttributeStream(attribute);
                if (!buffers.ContainsKey(stream)) buffers.Add(stream, Download(mesh.GetVertexBuffer(stream)));
                VertexBuffers.Format format = mesh.GetVertexAttributeFormat(attribute) switch
                {
                    VertexAttributeFormat.Float32 => VertexBuffers.Format.Float32,
                    VertexAttributeFormat.Float16 => VertexBuffers.Format.Float16,
                    VertexAttributeFormat.UNorm8 => VertexBuffers.Format.UNorm8,
                    _ => throw new NotSupportedException($"its {attribute} has an unusual format"),
                };
                return VertexBuffers.Attribute(
                    buffers[stream], mesh.vertexCount, mesh.GetVertexBufferStride(stream),
                    mesh.GetVertexAttributeOffset(attribute), format, columns);
            }

            Vertices.Positions = Attribute(VertexAttribute.Position, 3);
            Vertices.Uvs = Attribute(VertexAttribute.TexCoord0, 2);
            Vertices.Colours = Attribute(VertexAttribute.Color, 3);
            byte[] indices = Download(mesh.GetIndexBuffer());
            // A card that will not hand a buffer back leaves the array as it was.
            if (Vertices.Positions.All(value => value == 0) || indices.All(value => value == 0))
                throw new NotSupportedException("the graphics card does not give it back");
            return sub =>
            {
                SubMeshDescriptor part = mesh.GetSubMesh(sub);
                bool wide = mesh.indexFormat == IndexFormat.UInt32;
                return VertexBuffers.Indices(
                    indices, wide, part.indexStart, part.indexCount, part.baseVertex);
            };
        }

        static byte[] Download(GraphicsBuffer buffer)
        {
            using (buffer)
            {
                var bytes = new byte[buffer.count * buffer.stride];
                buffer.GetData(bytes);
                return bytes;
            }
        }
#else
        static Func<int, int[]> FromGraphicsCard(Mesh mesh) =>
            throw new NotSupportedException("Unity before 2021.2 cannot read the graphics card");
#endif
    }
}
