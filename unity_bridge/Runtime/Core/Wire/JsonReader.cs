using System;
using System.Collections.Generic;
using System.Globalization;
using System.Text;
using static System.Globalization.CultureInfo;

namespace Deixis.Core
{
    /// <summary>Whole numbers become longs: a double cannot hold a time in nanoseconds.</summary>
    public sealed class JsonReader
    {
        const int MaxDepth = 32;
        readonly string text;
        int at;

        JsonReader(string text) => this.text = text;

        public static JsonObject Read(string text)
        {
            var reader = new JsonReader(text);
            object value = reader.Value(0);
            reader.SkipSpace();
            return value is JsonObject whole && reader.at == text.Length
                ? whole
                : throw reader.Unreadable();
        }

        object Value(int depth)
        {
            if (depth > MaxDepth) throw Unreadable();
            if (Take("null")) return null;
            if (Take("true")) return true;
            if (Take("false")) return false;
            if (Take("\"")) return Words();
            if (Take("["))
            {
                var items = new List<object>();
                if (Take("]")) return items;
                do items.Add(Value(depth + 1)); while (Take(","));
                return Take("]") ? items : throw Unreadable();
            }
            if (!Take("{")) return Number();
            var fields = new JsonObject();
            if (Take("}")) return fields;
            do
            {
                string key = Take("\"") ? Words() : throw Unreadable();
                fields.Add(key, Take(":") ? Value(depth + 1) : throw Unreadable());
            } while (Take(","));
            return Take("}") ? fields : throw Unreadable();
        }

        object Number()
        {
            int start = at;
            while (at < text.Length && "+-.0123456789eE".IndexOf(text[at]) >= 0) at++;
            string digits = text.Substring(start, at - start);
            if (long.TryParse(digits, NumberStyles.Integer, InvariantCulture, out long whole))
                return whole;
            return double.TryParse(digits, NumberStyles.Float, InvariantCulture, out double real)
                ? real
                : throw Unreadable();
        }

        string Words()
        {
            var words = new StringBuilder();
            for (char letter; (letter = Next()) != '"';)
                words.Append(letter == '\\' ? Escaped() : letter);
            return words.ToString();
        }

        char Escaped()
        {
            char letter = Next();
            if (letter == 'u')
                return (char)Convert.ToInt32(new string(new[] { Next(), Next(), Next(), Next() }), 16);
            int index = "\"\\/bfnrt".IndexOf(letter);
            return index >= 0 ? "\"\\/\b\f\n\r\t"[index] : throw Unreadable();
        }

        char Next() => at < text.Length ? text[at++] : throw Unreadable();

        bool Take(string token)
        {
            SkipSpace();
            bool found = string.CompareOrdinal(text, at, token, 0, token.Length) == 0;
            if (found) at += token.Length;
            return found;
        }

        void SkipSpace()
        {
            while (at < text.Length && text[at] <= ' ') at++;
        }

        Exception Unreadable() => new FormatException($"unreadable JSON at character {at}");
    }
}
