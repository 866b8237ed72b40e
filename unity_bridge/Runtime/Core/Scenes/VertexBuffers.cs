using System;

namespace Deixis.Core
{
    /// <summary>Reads a mesh from the bytes that the graphics card holds.</summary>
    public static class VertexBuffers
    {
        public enum Format { Float32, Float16, UNorm8 }

        public static float[] Attribute(
            byte[] buffer, int count, int stride, int offset, Format format, int columns)
        {
            var rows = new float[count * columns];
            for (int row = 0; row < count; row++)
                for (int column = 0, at = row * stride + offset; column < columns; column++)
                    rows[row * columns + column] = format switch
                    {
                        Format.Float32 => BitConverter.ToSingle(buffer, at + 4 * column),
                        Format.Float16 => Half(BitConverter.ToUInt16(buffer, at + 2 * column)),
                        _ => buffer[at + column] / 255f,
                    };
            return rows;
        }

        public static int[] Indices(byte[] buffer, bool wide, int start, int count, int baseVertex)
        {
            var indices = new int[count];
            for (int index = 0; index < count; index++)
                indices[index] = baseVertex + (wide
                    ? BitConverter.ToInt32(buffer, 4 * (start + index))
                    : BitConverter.ToUInt16(buffer, 2 * (start + index)));
            return indices;
        }

        static float Half(int bits)
        {
            int exponent = bits >> 10 & 31, fraction = bits & 1023;
            if (exponent == 31) return float.NaN;
            long units = exponent == 0 ? fraction : (1024L + fraction) << exponent - 1;
            return (bits >> 15 == 0 ? units : -units) / (float)(1 << 24);
        }
    }
}
