using System;
using System.Collections.Generic;
using System.Linq;

namespace Deixis.Core
{
    /// <summary>Packs objects into geometry files. The same objects give the same bytes.</summary>
    public static class GeometryPacker
    {
        // The hub takes far more, but a headset holds a file in memory several times over.
        public const long UsualBytes = 32 << 20, MostBytes = 256 << 20;

        /// <summary>
        /// Returns the hash of each object's file. An object that is too large or empty is left
        /// out.
        /// </summary>
        public static Dictionary<string, string> Pack(
            Dictionary<string, List<Surface>> shapes, Func<byte[], string> keep,
            long usualBytes = UsualBytes, long mostBytes = MostBytes)
        {
            var hashes = new Dictionary<string, string>();
            var file = new GlbFile();
            void Finish()
            {
                if (file.Names.Count == 0) return;
                string sha256 = keep(file.ToBytes());
                file.Names.ForEach(name => hashes.Add(name, sha256));
                file = new GlbFile();
            }

            foreach (string name in shapes.Keys.OrderBy(name => name, StringComparer.Ordinal))
            {
                Primitive[] parts = shapes[name].Select(surface => new Primitive(surface))
                    .Where(part => part.Size > 0).ToArray();
                if (parts.Length == 0 || new GlbFile().MostBytesWith(parts) > mostBytes) continue;
                if (file.MostBytesWith(parts) > usualBytes) Finish();
                file.Add(name, parts);
            }
            Finish();
            return hashes;
        }
    }
}
