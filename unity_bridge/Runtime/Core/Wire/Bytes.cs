using System;
using System.Runtime.InteropServices;

namespace Deixis.Core
{
    /// <summary>A little-endian buffer that allocates only to grow.</summary>
    public sealed class Bytes
    {
        byte[] data = new byte[64];

        public int Length { get; private set; }

        public void Clear() => Length = 0;

        public Bytes UInt8(int value) => Integer(value, 1);

        public Bytes UInt16(int value) => Integer(value, 2);

        public Bytes Int32(int value) => Integer(value, 4);

        public Bytes Int64(long value) => Integer(value, 8);

        public Bytes Float32(double value) => Int32(new Bits { Real = (float)value }.Whole);

        public Bytes Append(Bytes other) => Append(other.data, other.Length);

        public Bytes Append(byte[] bytes) => Append(bytes, bytes.Length);

        public Bytes PadToFour(int filler)
        {
            while (Length % 4 != 0) UInt8(filler);
            return this;
        }

        public byte[] ToArray() => Slice(data, 0, Length);

        public static byte[] Slice(byte[] bytes, int start, int count)
        {
            var part = new byte[count];
            Buffer.BlockCopy(bytes, start, part, 0, count);
            return part;
        }

        Bytes Append(byte[] bytes, int count)
        {
            Reserve(count);
            Buffer.BlockCopy(bytes, 0, data, Length, count);
            Length += count;
            return this;
        }

        Bytes Integer(long value, int width)
        {
            Reserve(width);
            for (int place = 0; place < width; place++) data[Length++] = (byte)(value >> 8 * place);
            return this;
        }

        void Reserve(int count)
        {
            if (Length + count > data.Length)
                Array.Resize(ref data, Math.Max(2 * data.Length, Length + count));
        }

        [StructLayout(LayoutKind.Explicit)]
        struct Bits
        {
            [FieldOffset(0)] public float Real;
            [FieldOffset(0)] public int Whole;
        }
    }
}
