using System;
using System.Linq;
using System.Text;
using System.Text.RegularExpressions;

namespace Deixis.Core
{
    /// <summary>Ids and text as the hub accepts them.</summary>
    public static class Fields
    {
        public static string NewId() => Guid.NewGuid().ToString("N");

        public static bool IsId(string text) => Regex.IsMatch(text, @"^[0-9a-f]{8,32}\z");

        public static bool IsAgentName(string text) =>
            Regex.IsMatch(text, @"^[A-Za-z0-9][A-Za-z0-9_.-]{0,49}\z");

        public static string Storable(string text, int longest = 200)
        {
            char[] kept = text.Take(longest).Select(c => char.IsControl(c) ? ' ' : c).ToArray();
            // The round trip replaces half a surrogate pair.
            return Encoding.UTF8.GetString(Encoding.UTF8.GetBytes(kept)).Trim();
        }
    }
}
