using System;
using System.Collections.Generic;

namespace Deixis.Core
{
    /// <summary>A surface as glTF has it: right-handed, anticlockwise, v down, colours linear.</summary>
    sealed class Primitive
    {
        public readonly Bytes Positions = new Bytes(), Indices = new Bytes();
        public readonly Bytes Uvs = new Bytes(), Colours = new Bytes();
        public readonly Vec Colour;
        public readonly Picture Texture;

        readonly Surface surface;
        readonly bool painted;
        // A static batch holds the whole room's vertices, so only those in use are kept.
        readonly Dictionary<int, int> renumbered = new Dictionary<int, int>();

        public Primitive(Surface surface)
        {
            this.surface = surface;
            Colour = Linear(surface.Paint.Colour);
            Texture = surface.Vertices.Uvs == null ? null : surface.Paint.Texture;
            painted = Texture == null && surface.Paint.UsesVertexColours && surface.Vertices.Colours != null;
            int[] corners = surface.Triangles;
            for (int first = 0; first + 2 < corners.Length; first += 3)
            {
                int a = corners[first], b = corners[first + 1], c = corners[first + 2];
                if (!Position(a).IsSane || !Position(b).IsSane || !Position(c).IsSane) continue;
                // Negating x turns a triangle inside out, unless its transform has done so already.
                if (!surface.ToObject.Mirrors) (b, c) = (c, b);
                Indices.Int32(Keep(a)).Int32(Keep(b)).Int32(Keep(c));
            }
        }

        public Vec Low { get; private set; }

        public Vec High { get; private set; }

        public long Size => (long)Positions.Length + Indices.Length + Uvs.Length + Colours.Length;

        Vec Position(int vertex)
        {
            float[] positions = surface.Vertices.Positions;
            if (vertex < 0 || vertex >= positions.Length / 3) return new Vec(double.NaN, 0, 0);
            return Axes.Scene(surface.ToObject.Place(Row(positions, vertex)));
        }

        int Keep(int vertex)
        {
            if (renumbered.TryGetValue(vertex, out int kept)) return kept;
            Vec at = Position(vertex);
            (Low, High) = renumbered.Count == 0 ? (at, at) : (Vec.Min(Low, at), Vec.Max(High, at));
            at.WriteTo(Positions);
            Paint paint = surface.Paint;
            if (Texture != null)
            {
                double u = surface.Vertices.Uvs[2 * vertex] * paint.Tiling.U + paint.Offset.U;
                double v = surface.Vertices.Uvs[2 * vertex + 1] * paint.Tiling.V + paint.Offset.V;
                bool sane = new Vec(u, v, 0).IsSane;
                Uvs.Float32(sane ? u : 0).Float32(sane ? 1 - v : 0);
            }
            if (painted)
            {
                Vec own = Row(surface.Vertices.Colours, vertex);
                own = paint.VertexColoursAreSrgb ? Linear(own) : own;
                Colours.Float32(Unit(own.X) * Colour.X).Float32(Unit(own.Y) * Colour.Y)
                    .Float32(Unit(own.Z) * Colour.Z);
            }
            renumbered.Add(vertex, kept = renumbered.Count);
            return kept;
        }

        static Vec Row(float[] rows, int row) => new Vec(rows[3 * row], rows[3 * row + 1], rows[3 * row + 2]);

        static Vec Linear(Vec srgb) => new Vec(Linear(srgb.X), Linear(srgb.Y), Linear(srgb.Z));

        static double Linear(double srgb) =>
            Unit(srgb <= 0.04045 ? srgb / 12.92 : Math.Pow((srgb + 0.055) / 1.055, 2.4));

        static double Unit(double value) => value > 0 ? Math.Min(value, 1) : 0;
    }
}
