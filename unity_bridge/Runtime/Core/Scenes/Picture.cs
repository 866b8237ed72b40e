using System;
using System.IO;
using System.IO.Compression;
using System.Text;

namespace Deixis.Core
{
    /// <summary>A texture's sRGB bytes, bottom row first. It is encoded when first asked for.</summary>
    public sealed class Picture
    {
        const int Channels = 3, FromLeft = 1, AdlerModulus = 65521;
        static readonly byte[] Signature = { 0x89, 0x50, 0x4E, 0x47, 0x0D, 0x0A, 0x1A, 0x0A };
        static readonly byte[] ZlibHeader = { 0x78, 0x9C };

        readonly int width, height;
        byte[] rgb, png;

        public Picture(int width, int height, byte[] rgb)
        {
            if (width < 1 || height < 1 || rgb.Length != width * height * Channels)
                throw new ArgumentException($"{rgb.Length} bytes are no picture of {width}x{height}");
            (this.width, this.height, this.rgb) = (width, height, rgb);
        }

        public byte[] Png()
        {
            if (png != null) return png;
            byte[] eightBitRgb = { 8, 2, 0, 0, 0 };
            Bytes file = new Bytes().Append(Signature);
            Chunk(file, "IHDR", BigEndian(BigEndian(new Bytes(), width), height).Append(eightBitRgb));
            Chunk(file, "IDAT", Zlib(FilteredRows()));
            Chunk(file, "IEND", new Bytes());
            rgb = null;
            return png = file.ToArray();
        }

        byte[] FilteredRows()
        {
            int stride = width * Channels, to = 0;
            var rows = new byte[(1 + stride) * height];
            for (int start = (height - 1) * stride; start >= 0; start -= stride)
            {
                rows[to++] = FromLeft;
                for (int at = 0; at < stride; at++)
                    rows[to++] = (byte)(rgb[start + at] - (at < Channels ? 0 : rgb[start + at - Channels]));
            }
            return rows;
        }

        static Bytes Zlib(byte[] plain)
        {
            var packed = new MemoryStream();
            using (var deflate = new DeflateStream(packed, CompressionMode.Compress))
                deflate.Write(plain, 0, plain.Length);
            int low = 1, high = 0;
            foreach (byte each in plain) high = (high + (low = (low + each) % AdlerModulus)) % AdlerModulus;
            return BigEndian(new Bytes().Append(ZlibHeader).Append(packed.ToArray()), high << 16 | low);
        }

        static void Chunk(Bytes file, string type, Bytes content)
        {
            byte[] summed = new Bytes().Append(Encoding.ASCII.GetBytes(type)).Append(content).ToArray();
            BigEndian(BigEndian(file, content.Length).Append(summed), Checksums.Crc32(summed));
        }

        static Bytes BigEndian(Bytes bytes, int value) =>
            bytes.UInt8(value >> 24).UInt8(value >> 16).UInt8(value >> 8).UInt8(value);
    }
}
