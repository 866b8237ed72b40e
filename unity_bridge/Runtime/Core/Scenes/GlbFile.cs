using System.Collections.Generic;
using System.Linq;
using System.Text;

namespace Deixis.Core
{
    /// <summary>A binary glTF file with a top-level node for each object.</summary>
    sealed class GlbFile
    {
        const int Float = 5126, UnsignedInt = 5125, VertexBuffer = 34962, IndexBuffer = 34963;
        const int Magic = 0x46546C67, JsonChunk = 0x4E4F534A, BinaryChunk = 0x004E4942;
        // More than the JSON of a node, a primitive or a picture can take.
        const int EntryBytes = 2048;

        public readonly List<string> Names = new List<string>();
        readonly Bytes buffer = new Bytes();
        readonly Dictionary<Picture, int> pictures = new Dictionary<Picture, int>();
        readonly List<JsonObject> nodes = new List<JsonObject>(), meshes = new List<JsonObject>(),
            materials = new List<JsonObject>(), images = new List<JsonObject>(),
            accessors = new List<JsonObject>(), views = new List<JsonObject>();
        long mostBytes = EntryBytes;

        /// <summary>An upper bound on the file's size, were this object added.</summary>
        public long MostBytesWith(Primitive[] parts) => mostBytes + EntryBytes
            + parts.Sum(part => part.Size + EntryBytes)
            + parts.Select(part => part.Texture).Distinct()
                .Where(picture => picture != null && !pictures.ContainsKey(picture))
                .Sum(picture => (long)picture.Png().Length + EntryBytes);

        public void Add(string name, Primitive[] parts)
        {
            mostBytes = MostBytesWith(parts);
            Names.Add(name);
            int mesh = Index(meshes, new JsonObject { { "primitives", parts.Select(ToJson).ToArray() } });
            nodes.Add(new JsonObject { { "name", name }, { "mesh", mesh } });
        }

        public byte[] ToBytes()
        {
            JsonObject tree = new JsonObject
            {
                { "asset", new JsonObject { { "version", "2.0" }, { "generator", "Deixis" } } },
                { "scene", 0 },
                { "scenes", new[] { new JsonObject { { "nodes", Enumerable.Range(0, nodes.Count) } } } },
                { "buffers", new[] { new JsonObject { { "byteLength", buffer.Length } } } },
            }
                .With("nodes", nodes).With("meshes", meshes).With("materials", materials)
                .With("textures",
                    images.Select((_, image) => new JsonObject { { "source", image } }).ToArray())
                .With("images", images).With("accessors", accessors).With("bufferViews", views);
            Bytes text = new Bytes().Append(Encoding.UTF8.GetBytes(tree.ToString())).PadToFour(' ');
            return new Bytes().Int32(Magic).Int32(2).Int32(12 + 8 + text.Length + 8 + buffer.Length)
                .Int32(text.Length).Int32(JsonChunk).Append(text)
                .Int32(buffer.Length).Int32(BinaryChunk).Append(buffer).ToArray();
        }

        JsonObject ToJson(Primitive part)
        {
            int positions = Accessor(part.Positions, "VEC3", 3);
            accessors[positions].With("min", part.Low.ToArray()).With("max", part.High.ToArray());
            var attributes = new JsonObject { { "POSITION", positions } };
            if (part.Uvs.Length > 0) attributes.Add("TEXCOORD_0", Accessor(part.Uvs, "VEC2", 2));
            if (part.Colours.Length > 0) attributes.Add("COLOR_0", Accessor(part.Colours, "VEC3", 3));
            return new JsonObject
            {
                { "attributes", attributes }, { "indices", Accessor(part.Indices, "SCALAR", 1) },
                // Vertex colours hold the base colour already, and trimesh reads only one of the two.
                { "material", part.Colours.Length > 0 ? null : (object)Material(part) },
            };
        }

        int Material(Primitive part)
        {
            var surface = new JsonObject
            {
                { "baseColorFactor", part.Colour.ToArray().Append(1f) }, { "metallicFactor", 0 },
            };
            if (part.Texture != null)
                surface.Add("baseColorTexture", new JsonObject { { "index", Texture(part.Texture) } });
            return Index(materials, new JsonObject { { "pbrMetallicRoughness", surface } });
        }

        int Texture(Picture picture)
        {
            if (pictures.TryGetValue(picture, out int known)) return known;
            int view = View(new Bytes().Append(picture.Png()), null);
            return pictures[picture] =
                Index(images, new JsonObject { { "bufferView", view }, { "mimeType", "image/png" } });
        }

        int Accessor(Bytes values, string type, int columns) => Index(accessors, new JsonObject
        {
            { "bufferView", View(values, columns == 1 ? IndexBuffer : VertexBuffer) },
            { "componentType", columns == 1 ? UnsignedInt : Float },
            { "count", values.Length / 4 / columns }, { "type", type },
        });

        int View(Bytes content, int? target)
        {
            var view = new JsonObject
            {
                { "buffer", 0 }, { "byteOffset", buffer.Length }, { "byteLength", content.Length },
                { "target", target },
            };
            buffer.Append(content).PadToFour(0);
            return Index(views, view);
        }

        static int Index(List<JsonObject> list, JsonObject entry)
        {
            list.Add(entry);
            return list.Count - 1;
        }
    }
}
