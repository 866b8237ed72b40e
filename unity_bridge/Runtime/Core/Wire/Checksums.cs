using System;
using System.Linq;
using System.Security.Cryptography;

namespace Deixis.Core
{
    public static class Checksums
    {
        static readonly uint[] CrcTable = Enumerable.Range(0, 256).Select(CrcOfByte).ToArray();

        /// <summary>As in zlib and PNG.</summary>
        public static int Crc32(byte[] bytes)
        {
            uint crc = uint.MaxValue;
            foreach (byte each in bytes) crc = CrcTable[(byte)(crc ^ each)] ^ (crc >> 8);
            return (int)~crc;
        }

        public static string Sha256(byte[] bytes)
        {
            // SHA256.Create finds its class by name, which IL2CPP may have stripped.
            using var hash = new SHA256Managed();
            return BitConverter.ToString(hash.ComputeHash(bytes)).Replace("-", "").ToLowerInvariant();
        }

        static uint CrcOfByte(int value)
        {
            uint crc = (uint)value;
            for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1) * 0xEDB88320;
            return crc;
        }
    }
}
