using System;
using System.Collections.Generic;
using System.Linq;
using static System.Globalization.CultureInfo;

namespace Deixis.Core
{
    /// <summary>A pose: a position, and a unit quaternion as its xyz and its w.</summary>
    public readonly struct Rigid
    {
        public static readonly Rigid Identity = new Rigid(default, default, 1);
        public readonly Vec Position, Axis;
        public readonly double W;

        public Rigid(Vec position, Vec axis, double w) => (Position, Axis, W) = (position, axis, w);

        public bool IsSane => Position.IsSane && Math.Abs(Axis.Dot(Axis) + W * W - 1) < 0.1;

        public Rigid Inverse =>
            new Rigid(new Rigid(default, Axis * -1, W).Turn(Position * -1), Axis * -1, W);

        public static Rigid operator *(Rigid outer, Rigid inner) => new Rigid(
            outer.Position + outer.Turn(inner.Position),
            inner.Axis * outer.W + outer.Axis * inner.W + outer.Axis.Cross(inner.Axis),
            outer.W * inner.W - outer.Axis.Dot(inner.Axis));

        /// <summary>From xyz then xyzw, whose quaternion may have any length.</summary>
        public static Rigid FromJson(IEnumerable<object> numbers)
        {
            double[] n = numbers.Select(number => Convert.ToDouble(number, InvariantCulture)).ToArray();
            double length = Math.Sqrt(n.Skip(3).Sum(part => part * part));
            if (n.Length != 7 || !(length > 0))
                throw new DeixisException("A pose is x, y, z and a quaternion, such as 0, 0, 0, 1.");
            return new Rigid(
                new Vec(n[0], n[1], n[2]), new Vec(n[3], n[4], n[5]) * (1 / length), n[6] / length);
        }

        public Vec Turn(Vec direction)
        {
            Vec across = Axis.Cross(direction) * 2;
            return direction + across * W + Axis.Cross(across);
        }

        /// <summary>Within 0.1 mm and 0.1 mrad, which is above a resting body's jitter.</summary>
        public bool IsNear(Rigid other) => (Position - other.Position).Length < 1e-4
            && (other.Axis * W - Axis * other.W - Axis.Cross(other.Axis)).Length < 5e-5;

        public float[] ToArray() => Position.ToArray().Concat(Axis.ToArray()).Append((float)W).ToArray();

        public Bytes WriteTo(Bytes bytes) => Axis.WriteTo(Position.WriteTo(bytes)).Float32(W);
    }
}
