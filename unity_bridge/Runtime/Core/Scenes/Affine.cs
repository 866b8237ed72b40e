namespace Deixis.Core
{
    /// <summary>Where the three axes and the origin go. It may scale, shear and mirror.</summary>
    public readonly struct Affine
    {
        public readonly Vec X, Y, Z, Origin;

        public Affine(Vec x, Vec y, Vec z, Vec origin) => (X, Y, Z, Origin) = (x, y, z, origin);

        public bool Mirrors => X.Cross(Y).Dot(Z) < 0;

        public static Affine Of(Rigid pose) => Of(pose, new Vec(1, 1, 1));

        public static Affine Of(Rigid pose, Vec scale) => new Affine(
            pose.Turn(new Vec(scale.X, 0, 0)), pose.Turn(new Vec(0, scale.Y, 0)),
            pose.Turn(new Vec(0, 0, scale.Z)), pose.Position);

        public static Affine operator *(Affine outer, Affine inner) => new Affine(
            outer.Stretch(inner.X), outer.Stretch(inner.Y), outer.Stretch(inner.Z),
            outer.Place(inner.Origin));

        public Vec Place(Vec point) => Origin + Stretch(point);

        Vec Stretch(Vec direction) => X * direction.X + Y * direction.Y + Z * direction.Z;
    }
}
