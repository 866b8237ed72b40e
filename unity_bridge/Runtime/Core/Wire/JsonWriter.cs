using System;
using System.Collections;
using System.Text;
using static System.Globalization.CultureInfo;

namespace Deixis.Core
{
    /// <summary>Compact JSON, the same in every locale.</summary>
    public static class JsonWriter
    {
        public static string Write(object value) => Append(new StringBuilder(), value).ToString();

        static StringBuilder Append(StringBuilder text, object value)
        {
            switch (value)
            {
                case null: return text.Append("null");
                case bool flag: return text.Append(flag ? "true" : "false");
                case string words: return Quote(text, words);
                case int number: return text.Append(number.ToString(InvariantCulture));
                case long number: return text.Append(number.ToString(InvariantCulture));
                case float number when IsFinite(number):
                    return text.Append(number.ToString("R", InvariantCulture));
                case double number when IsFinite(number):
                    return text.Append(number.ToString("R", InvariantCulture));
                case JsonObject fields:
                    text.Append('{');
                    foreach (var field in fields)
                        Append(Quote(text, field.Key).Append(':'), field.Value).Append(',');
                    return Close(text, '}');
                case IEnumerable items:
                    text.Append('[');
                    foreach (object item in items) Append(text, item).Append(',');
                    return Close(text, ']');
                default: throw new ArgumentException($"JSON cannot hold {value}");
            }
        }

        static bool IsFinite(double number) => Math.Abs(number) <= double.MaxValue;

        static StringBuilder Close(StringBuilder text, char bracket)
        {
            if (text[text.Length - 1] == ',') text.Length--;
            return text.Append(bracket);
        }

        static StringBuilder Quote(StringBuilder text, string words)
        {
            text.Append('"');
            foreach (char letter in words)
            {
                if (letter == '"' || letter == '\\') text.Append('\\').Append(letter);
                else if (letter >= ' ') text.Append(letter);
                else text.Append("\\u").Append(((int)letter).ToString("x4", InvariantCulture));
            }
            return text.Append('"');
        }
    }
}
