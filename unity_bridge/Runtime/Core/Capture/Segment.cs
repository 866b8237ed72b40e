using System;
using System.Collections.Generic;
using System.IO;
using System.Text;

namespace Deixis.Core
{
    /// <summary>An append-only file of ticks, each after its length and CRC-32.</summary>
    /// <remarks>What the disk refuses is held in memory, so a full disk stops nothing.</remarks>
    sealed class Segment
    {
        public const int FirstOffset = 8;
        const int LeadBytes = 8;
        static readonly byte[] Magic = Encoding.ASCII.GetBytes("DXSPOOL1");
        static readonly byte[] TickOpening = Encoding.ASCII.GetBytes("{\"run\":");

        readonly MemoryStream memory = new MemoryStream();
        long diskBytes;
        bool synced = true;

        public Segment(string path, bool isNew)
        {
            Path = path;
            if (isNew) Write(Magic);
            else diskBytes = new FileInfo(path).Length;
        }

        public string Path { get; private set; }

        public Exception DiskError { get; private set; }

        public long MemoryBytes => memory.Length;

        public long Size => diskBytes + memory.Length;

        public static bool IsDiskError(Exception error) =>
            error is IOException || error is UnauthorizedAccessException;

        public void Append(byte[] message) => Write(
            new Bytes().Int32(message.Length).Int32(Checksums.Crc32(message)).Append(message).ToArray());

        /// <summary>Moves the offset on to the next record. Null if this one is damaged.</summary>
        public byte[] Read(ref long offset)
        {
            if (offset >= diskBytes)
            {
                byte[] held = Record(memory, offset - diskBytes, memory.Length);
                offset = held == null ? Size : offset + LeadBytes + held.Length;
                return held;
            }
            if (!File.Exists(Path))
            {
                offset = diskBytes;
                return null;
            }
            using FileStream file = File.OpenRead(Path);
            byte[] message = Record(file, offset, Math.Min(diskBytes, file.Length));
            offset = message == null ? NextOpening(offset) : offset + LeadBytes + message.Length;
            return message;
        }

        public IEnumerable<byte[]> Messages()
        {
            for (long offset = FirstOffset; offset < Size;)
                if (Read(ref offset) is byte[] message) yield return message;
        }

        public void Sync()
        {
            if (!synced) ToDisk(file => file.Flush(flushToDisk: true));
            synced = true;
        }

        public void MoveTo(string path)
        {
            if (File.Exists(Path)) File.Move(Path, path);
            Path = path;
        }

        public void Delete()
        {
            if (File.Exists(Path)) File.Delete(Path);
        }

        static byte[] Record(Stream source, long offset, long end)
        {
            if (offset + LeadBytes > end) return null;
            source.Position = offset;
            var reader = new BinaryReader(source);
            int length = reader.ReadInt32(), checksum = reader.ReadInt32();
            if (length <= 0 || offset + LeadBytes + length > end) return null;
            byte[] message = reader.ReadBytes(length);
            return Checksums.Crc32(message) == checksum ? message : null;
        }

        long NextOpening(long damaged)
        {
            // A tick is a 4-byte length and then JSON that opens with its run.
            const int before = LeadBytes + 4;
            byte[] data = File.ReadAllBytes(Path);
            long end = Math.Min(diskBytes, data.Length) - TickOpening.Length;
            for (long at = damaged + before + 1; at <= end; at++)
            {
                int same = 0;
                while (same < TickOpening.Length && data[at + same] == TickOpening[same]) same++;
                if (same == TickOpening.Length) return at - before;
            }
            return diskBytes;
        }

        void Write(byte[] data)
        {
            synced = false;
            if (DiskError == null) ToDisk(file => file.Write(data, 0, data.Length));
            if (DiskError == null)
            {
                diskBytes += data.Length;
                return;
            }
            memory.Position = memory.Length;
            memory.Write(data, 0, data.Length);
        }

        void ToDisk(Action<FileStream> use)
        {
            try
            {
                using var file = new FileStream(Path, FileMode.OpenOrCreate, FileAccess.Write);
                file.Position = diskBytes;
                use(file);
            }
            catch (Exception error) when (IsDiskError(error))
            {
                DiskError = error;
            }
        }
    }
}
