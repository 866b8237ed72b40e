using System.Collections.Generic;
using System.Linq;

namespace Deixis.Core
{
    /// <summary>Aligned with the axes, which are Unity's.</summary>
    public sealed class Box
    {
        // A flat object still needs a volume.
        static readonly Vec LeastHalfM = new Vec(5e-4, 5e-4, 5e-4);
        // Clockwise from outside, over corners whose bits are x, y and z.
        static readonly int[] Triangles =
        {
            0, 1, 3, 0, 3, 2, 4, 6, 7, 4, 7, 5, 0, 4, 5, 0, 5, 1,
            2, 3, 7, 2, 7, 6, 0, 2, 6, 0, 6, 4, 1, 5, 7, 1, 7, 3,
        };

        readonly Vec centre, half;

        public Box(Vec centre, Vec half) => (this.centre, this.half) = (centre, half);

        public IEnumerable<Vec> Corners => Enumerable.Range(0, 8).Select(bits => centre + new Vec(
            half.X * ((bits >> 1 & 2) - 1), half.Y * ((bits & 2) - 1), half.Z * ((bits << 1 & 2) - 1)));

        /// <summary>The box around some points, or null if there are none.</summary>
        public static Box Around(IEnumerable<Vec> points)
        {
            Vec[] sane = points.Where(point => point.IsSane).ToArray();
            if (sane.Length == 0) return null;
            Vec low = sane.Aggregate(Vec.Min), high = sane.Aggregate(Vec.Max);
            return new Box((low + high) * 0.5, Vec.Max((high - low) * 0.5, LeastHalfM));
        }

        public Surface ToSurface(Paint paint) => new Surface
        {
            Vertices = new Vertices { Positions = Corners.SelectMany(c => c.ToArray()).ToArray() },
            Triangles = Triangles,
            Paint = paint,
        };

        public JsonObject ToJson()
        {
            Vec[] halfAxes = { new Vec(half.X, 0, 0), new Vec(0, half.Y, 0), new Vec(0, 0, half.Z) };
            return new JsonObject
            {
                { "centre", Axes.Scene(centre).ToArray() },
                { "half_axes", halfAxes.Select(axis => axis.ToArray()) },
            };
        }
    }
}
