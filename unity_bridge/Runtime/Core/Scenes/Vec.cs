using System;

namespace Deixis.Core
{
    public readonly struct Vec
    {
        public readonly double X, Y, Z;

        public Vec(double x, double y, double z) => (X, Y, Z) = (x, y, z);

        public double Length => Math.Sqrt(Dot(this));

        /// <summary>
        /// Whether it is finite and within the hub's range. Objects can fall for ever.
        /// </summary>
        public bool IsSane => Length < 1e5;

        public static Vec operator +(Vec a, Vec b) => new Vec(a.X + b.X, a.Y + b.Y, a.Z + b.Z);

        public static Vec operator -(Vec a, Vec b) => new Vec(a.X - b.X, a.Y - b.Y, a.Z - b.Z);

        public static Vec operator *(Vec a, double by) => new Vec(a.X * by, a.Y * by, a.Z * by);

        public static Vec Min(Vec a, Vec b) =>
            new Vec(Math.Min(a.X, b.X), Math.Min(a.Y, b.Y), Math.Min(a.Z, b.Z));

        public static Vec Max(Vec a, Vec b) => Min(a * -1, b * -1) * -1;

        public double Dot(Vec b) => X * b.X + Y * b.Y + Z * b.Z;

        public Vec Cross(Vec b) => new Vec(Y * b.Z - Z * b.Y, Z * b.X - X * b.Z, X * b.Y - Y * b.X);

        public float[] ToArray() => new[] { (float)X, (float)Y, (float)Z };

        public Bytes WriteTo(Bytes bytes) => bytes.Float32(X).Float32(Y).Float32(Z);
    }
}
