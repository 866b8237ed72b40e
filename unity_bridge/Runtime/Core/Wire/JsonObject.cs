using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;

namespace Deixis.Core
{
    /// <summary>Keeps its order, since ids are hashes of the text. Null is left out.</summary>
    public sealed class JsonObject : IEnumerable<KeyValuePair<string, object>>
    {
        readonly List<KeyValuePair<string, object>> fields =
            new List<KeyValuePair<string, object>>();

        public int Count => fields.Count;

        public object this[string key] => fields.Find(field => field.Key == key).Value;

        public void Add(string key, object value)
        {
            if (value != null) fields.Add(new KeyValuePair<string, object>(key, value));
        }

        /// <summary>Leaves out false and what is empty, as the hub's own models do.</summary>
        public JsonObject With(string key, object value)
        {
            bool empty = value is false || value is ""
                || value is ICollection list && list.Count == 0
                || value is JsonObject inner && inner.Count == 0;
            if (!empty) Add(key, value);
            return this;
        }

        public T Get<T>(string key) => this[key] is T value
            ? value
            : throw new FormatException($"the field {key} is missing or of another type");

        public IEnumerable<JsonObject> Objects(string key) =>
            (this[key] as IEnumerable)?.Cast<JsonObject>() ?? Enumerable.Empty<JsonObject>();

        public IEnumerator<KeyValuePair<string, object>> GetEnumerator() => fields.GetEnumerator();

        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

        public override string ToString() => JsonWriter.Write(this);
    }
}
