using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using UnityEngine.Rendering;

namespace UnityEngine.Rendering
{
    public enum IndexFormat { UInt16, UInt32 }
    public enum RenderQueue { Geometry = 2000, GeometryLast = 2500, Transparent = 3000 }
    public enum ShadowCastingMode { Off, On, TwoSided, ShadowsOnly }
    public enum TextureDimension { Tex2D = 2, Tex3D, Cube }
    public enum VertexAttribute { Position, Normal, Tangent, Color, TexCoord0 }
    public enum VertexAttributeFormat { Float32, Float16, UNorm8, SNorm8 }

    public struct SubMeshDescriptor
    {
        public int indexStart { get; set; }
        public int indexCount { get; set; }
        public int baseVertex { get; set; }
    }
}

namespace UnityEngine
{
    public enum ColorSpace { Gamma, Linear }
    public enum MeshTopology { Triangles, Quads = 2, Lines }
    public enum RenderTextureFormat { ARGB32 }
    public enum RenderTextureReadWrite { Default, Linear, sRGB }
    public enum TextureFormat { RGB24 = 3 }

    public sealed class QualitySettings
    {
        public static ColorSpace activeColorSpace => ColorSpace.Linear;
    }

    public sealed class GraphicsBuffer : IDisposable
    {
        internal byte[] Bytes;
        internal bool Withheld;
        public int count => Bytes.Length / stride;
        public int stride { get; internal set; }
        public void GetData(Array data) => Buffer.BlockCopy(Bytes, 0, data, 0, Withheld ? 0 : Bytes.Length);
        public void Dispose() { }
    }

    /// <summary>On the card, stream 0 has positions and normals, and 1 colours and half-float uvs.</summary>
    public sealed class Mesh : Object
    {
        internal Vector3[] Points = { };
        internal Vector2[] Uvs = { };
        internal Color[] Colours = { };
        internal List<int[]> Parts = new List<int[]>();
        internal bool Withheld;

        public bool isReadable { get; internal set; } = true;
        public Vector3[] vertices => Readable(Points);
        public Vector2[] uv => Readable(Uvs);
        public Color[] colors => Readable(Colours);
        public int vertexCount => Points.Length;
        public int subMeshCount => Parts.Count;
        public Bounds bounds => Around(Points);
        public IndexFormat indexFormat => IndexFormat.UInt16;

        public int[] GetTriangles(int submesh) => Readable(Parts[submesh]);
        public MeshTopology GetTopology(int submesh) => MeshTopology.Triangles;
        public int GetVertexAttributeStream(VertexAttribute attr) => attr == VertexAttribute.Position ? 0 : 1;
        public int GetVertexAttributeOffset(VertexAttribute attr) => attr == VertexAttribute.TexCoord0 ? 4 : 0;
        public int GetVertexBufferStride(int stream) => stream == 0 ? 24 : 8;

        public bool HasVertexAttribute(VertexAttribute attr) =>
            attr != VertexAttribute.Color || Colours.Length > 0;

        public VertexAttributeFormat GetVertexAttributeFormat(VertexAttribute attr) =>
            attr == VertexAttribute.Position ? VertexAttributeFormat.Float32
            : attr == VertexAttribute.Color ? VertexAttributeFormat.UNorm8 : VertexAttributeFormat.Float16;

        public SubMeshDescriptor GetSubMesh(int index) => new SubMeshDescriptor
        {
            indexStart = Parts.Take(index).Sum(part => part.Length),
            indexCount = Parts[index].Length,
            baseVertex = Parts[index].Min(),
        };

        public GraphicsBuffer GetIndexBuffer() => Filled(2, writer =>
        {
            foreach (int[] part in Parts)
                foreach (int index in part) writer.Write((ushort)(index - part.Min()));
        });

        public GraphicsBuffer GetVertexBuffer(int index) => Filled(GetVertexBufferStride(index), writer =>
        {
            // True for zero and for normal numbers, which are all that the tests have.
            ushort Half(float value) =>
                (ushort)(value == 0 ? 0 : (BitConverter.ToInt32(BitConverter.GetBytes(value), 0) >> 13) - (112 << 10));
            for (int at = 0; at < vertexCount; at++)
            {
                if (index == 0)
                {
                    for (int axis = 0; axis < 6; axis++) writer.Write(axis < 3 ? Points[at][axis] : 9f);
                    continue;
                }
                for (int channel = 0; channel < 4; channel++)
                    writer.Write((byte)(Colours.ElementAtOrDefault(at)[channel] * 255));
                writer.Write(Half(Uvs[at].x));
                writer.Write(Half(Uvs[at].y));
            }
        });

        internal static Bounds Around(IEnumerable<Vector3> points)
        {
            var low = new Vector3(points.Min(p => p.x), points.Min(p => p.y), points.Min(p => p.z));
            var high = new Vector3(points.Max(p => p.x), points.Max(p => p.y), points.Max(p => p.z));
            return new Bounds { center = (low + high) * 0.5f, extents = (high - low) * 0.5f };
        }

        GraphicsBuffer Filled(int stride, Action<BinaryWriter> fill)
        {
            var bytes = new MemoryStream();
            fill(new BinaryWriter(bytes));
            return new GraphicsBuffer { Bytes = bytes.ToArray(), stride = stride, Withheld = Withheld };
        }

        T Readable<T>(T data) => isReadable ? data : throw new InvalidOperationException("It is not readable");
    }

    public sealed class MeshFilter : Component
    {
        public Mesh sharedMesh { get; set; }
    }

    public class Renderer : Component
    {
        internal Bounds WorldBounds;

        public bool enabled { get; set; } = true;
        public bool isPartOfStaticBatch { get; internal set; }
        public ShadowCastingMode shadowCastingMode { get; set; } = ShadowCastingMode.On;
        public Material[] sharedMaterials { get; set; }
        public Bounds bounds => WorldBounds;
        public Matrix4x4 localToWorldMatrix => isPartOfStaticBatch ? Matrix4x4.identity : transform.localToWorldMatrix;

        public void GetSharedMaterials(List<Material> m)
        {
            m.Clear();
            m.AddRange(sharedMaterials);
        }
    }

    public class MeshRenderer : Renderer
    {
        public int subMeshStartIndex { get; internal set; }
    }

    public class SkinnedMeshRenderer : Renderer
    {
        public Mesh sharedMesh { get; set; }

        public void BakeMesh(Mesh mesh, bool useScale) => (mesh.Parts, mesh.Points) = (
            sharedMesh.Parts,
            sharedMesh.Points.Select(p => useScale ? p : Vector3.Scale(p, transform.lossyScale)).ToArray());
    }

    public struct LOD
    {
        public Renderer[] renderers;
    }

    /// <summary>Here each child is a level.</summary>
    public class LODGroup : Component
    {
        public LOD[] GetLODs() => Engine.All.Where(each => each.transform.parent == transform)
            .Select(child => new LOD { renderers = child.transform.GetComponents<Renderer>() }).ToArray();
    }

    public sealed class Shader : Object { }

    public class Material : Object
    {
        internal Color Tint;
        internal Texture Map;
        internal Vector2 Tiling = new Vector2(1, 1), Offset;

        public Shader shader { get; set; }
        public int renderQueue { get; set; } = (int)RenderQueue.Geometry;

        public bool HasProperty(string name) => name == "_Color" || name == "_MainTex";
        public Color GetColor(string name) => Tint;
        public Texture GetTexture(string name) => Map;
        public Vector2 GetTextureScale(string name) => Tiling;
        public Vector2 GetTextureOffset(string name) => Offset;
    }

    public class Texture : Object
    {
        /// <summary>Bottom row first.</summary>
        internal byte[] Rgb;
        public virtual int width { get; set; }
        public virtual int height { get; set; }
        public virtual TextureDimension dimension { get; set; } = TextureDimension.Tex2D;
    }

    public sealed class Texture2D : Texture
    {
        public Texture2D(int width, int height, TextureFormat textureFormat, bool mipChain) =>
            (this.width, this.height) = (width, height);

        public void ReadPixels(Rect source, int destX, int destY, bool recalculateMipMaps) => Rgb = RenderTexture.active.Rgb;
        public byte[] GetRawTextureData() => Rgb;
    }

    public class RenderTexture : Texture
    {
        public static RenderTexture active { get; set; }

        public static RenderTexture GetTemporary(
            int width, int height, int depthBuffer, RenderTextureFormat format, RenderTextureReadWrite readWrite) =>
            new RenderTexture { width = width, height = height };

        public static void ReleaseTemporary(RenderTexture temp) => temp.Rgb = null;
    }

    public class Graphics
    {
        public static void Blit(Texture source, RenderTexture dest) => dest.Rgb = (
            from row in Enumerable.Range(0, dest.height)
            from column in Enumerable.Range(0, dest.width)
            from channel in Enumerable.Range(0, 3)
            let pixel = row * source.height / dest.height * source.width + column * source.width / dest.width
            select source.Rgb[3 * pixel + channel]).ToArray();
    }
}
