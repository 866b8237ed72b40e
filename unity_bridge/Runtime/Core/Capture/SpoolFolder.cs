using System;
using System.IO;
using System.Linq;
using System.Text.RegularExpressions;
using static System.Globalization.CultureInfo;

namespace Deixis.Core
{
    /// <summary>A folder locked to this process, with one inside for each database.</summary>
    /// <remarks>So a hub on the wrong database cannot empty the backlog.</remarks>
    sealed class SpoolFolder : IDisposable
    {
        public const string Unassigned = "unassigned";
        public readonly string Root;
        readonly FileStream processLock;

        public SpoolFolder(string root)
        {
            Root = root;
            try
            {
                Directory.CreateDirectory(root);
                string path = Path.Combine(root, "lock");
                processLock = File.Open(path, FileMode.OpenOrCreate, FileAccess.Write, FileShare.None);
                // Outside Windows, Mono's FileShare holds within one process only.
                try { processLock.Lock(0, 1); }
                catch (PlatformNotSupportedException) { }
                string last = File.Exists(Marker) ? File.ReadAllText(Marker) : "";
                DatabaseId = Fields.IsId(last) ? last : Unassigned;
                Directory.CreateDirectory(Home);
            }
            catch (Exception error) when (Segment.IsDiskError(error) || error is ArgumentException)
            {
                processLock?.Dispose();
                throw new DeixisException(
                    $"Cannot use {root} as a spool ({DeixisException.FirstLine(error)}). If another "
                    + "agent has it, stop that one; else set another Spool Folder.");
            }
        }

        public string DatabaseId { get; private set; }

        public string Home => HomeOf(DatabaseId);

        string Marker => Path.Combine(Root, "database");

        public string HomeOf(string databaseId) => Path.Combine(Root, databaseId);

        public static string[] Files(string home, string pattern) => Directory.Exists(home)
            ? Directory.GetFiles(home, pattern).OrderBy(path => path, StringComparer.Ordinal).ToArray()
            : Array.Empty<string>();

        /// <summary>In order of time. Other files that a user has put there are left alone.</summary>
        public static string[] Segments(string home) => Files(home, "*.ticks")
            .Where(path => Regex.IsMatch(Path.GetFileName(path), @"^[0-9]{12}\.")).ToArray();

        public static long NextNumber(string home) => Segments(home)
            .Select(path => long.Parse(Path.GetFileName(path).Split('.')[0], InvariantCulture) + 1)
            .LastOrDefault();

        public static string SegmentPath(string home, long number, string ending) =>
            Path.Combine(home, number.ToString("D12", InvariantCulture) + ending);

        public static void Replace(string source, string target)
        {
            File.Delete(target);
            File.Move(source, target);
        }

        public void Assign(string databaseId)
        {
            File.WriteAllText(Marker + ".new", databaseId);
            if (File.Exists(Marker)) File.Replace(Marker + ".new", Marker, null);
            else File.Move(Marker + ".new", Marker);
            DatabaseId = databaseId;
        }

        public string[] Others() => !Directory.Exists(Root) ? Array.Empty<string>()
            : Directory.GetDirectories(Root).Where(home => Path.GetFileName(home) != DatabaseId).ToArray();

        public void Dispose() => processLock.Dispose();
    }
}
