namespace Deixis.Core
{
    /// <summary>Rows of xyz, uv and rgb. The last two may be null. Surfaces may share them.</summary>
    public sealed class Vertices
    {
        public float[] Positions, Uvs, Colours;
    }

    /// <summary>A material's base colour, which is sRGB, and what multiplies it.</summary>
    public sealed class Paint
    {
        public Vec Colour = new Vec(1, 1, 1);
        public Picture Texture;
        public (double U, double V) Tiling = (1, 1), Offset;
        public bool UsesVertexColours, VertexColoursAreSrgb;
    }

    /// <summary>Triangles of one material, as Unity has them. Nothing changes it once made.</summary>
    public sealed class Surface
    {
        public Vertices Vertices;
        public int[] Triangles;
        public Paint Paint = new Paint();
        /// <summary>Into the object's own frame, which has no scale.</summary>
        public Affine ToObject = Affine.Of(Rigid.Identity);
    }
}
