using System;
using System.Linq;
using System.Text;

namespace Deixis.Core
{
    /// <summary>One array of a stream. The shape is that of a row.</summary>
    public sealed class Column
    {
        public readonly string Name, Dtype;
        public readonly int[] Shape;
        public readonly int RowBytes;

        public Column(string name, string dtype, params int[] shape)
        {
            (Name, Dtype, Shape) = (name, dtype, shape);
            int width = dtype switch
            {
                "uint8" => 1,
                "int16" => 2,
                "uint16" => 2,
                "int32" => 4,
                "uint32" => 4,
                "float32" => 4,
                "int64" => 8,
                "float64" => 8,
                _ => throw new ArgumentException($"The wire has no dtype {dtype}"),
            };
            RowBytes = shape.Aggregate(width, (bytes, side) => bytes * side);
        }
    }

    /// <summary>The fields of docs/wire.md that a rendered scene needs.</summary>
    public sealed class StreamDescription
    {
        public string Name, Kind, Timing = "uneven", Dtype = "float32";
        public int[] Shape = { };
        public bool Ragged;
        public Column[] Extras = { };
        public string[] Channels, Items;
        public string Units, CoordinateFrame, RateHz, Wearer;

        public static StreamDescription JsonState(string name) => new StreamDescription
        {
            Name = name, Kind = name, Timing = "state", Dtype = "uint8", Ragged = true, Units = "json",
        };

        /// <summary>In the hub's order of fields, so that every language gives one id.</summary>
        public JsonObject ToJson(string agent) => new JsonObject
        {
            { "name", $"{agent}/{Name}" }, { "kind", Kind }, { "timing", Timing }, { "dtype", Dtype },
        }
            .With("shape", Shape).With("ragged", Ragged)
            .With("extras", Extras.Select(ToJson).ToArray())
            .With("channels", Channels).With("items", Items).With("units", Units)
            .With("coordinate_frame", CoordinateFrame).With("rate_hz", RateHz).With("wearer", Wearer);

        public string Id(string agent) =>
            Checksums.Sha256(Encoding.UTF8.GetBytes(ToJson(agent).ToString())).Substring(0, 16);

        static JsonObject ToJson(Column extra) =>
            new JsonObject { { "name", extra.Name }, { "dtype", extra.Dtype } }
                .With("shape", extra.Shape);
    }
}
