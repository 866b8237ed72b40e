using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using Deixis.Core;

/// <summary>The core alone, step by step, on a clock that the test sets. Bytes go as base64.</summary>
sealed class Bench
{
    public static readonly Bench One = new Bench();

    readonly Dictionary<string, SampleStream> streams = new Dictionary<string, SampleStream>();
    readonly Dictionary<string, SceneObject> objects = new Dictionary<string, SceneObject>();
    long counterNs, wallOffsetNs;
    bool diskIsFull;
    Collector collector;
    SceneRecorder scene;
    Spool spool;
    Spool.Position read;

    Instant Now => collector.Clock.Now();

    public void Begin(JsonObject call) =>
        collector = new Collector(call.Get<string>("name"), new HostClock(() => counterNs, () => counterNs + wallOffsetNs));

    public void Clock(JsonObject call) =>
        (counterNs, wallOffsetNs) = (call.Get<long>("ns"), call["wall_offset_ns"] as long? ?? wallOffsetNs);

    public string[] Problems() => collector.Problems.All();

    public string Open(JsonObject call)
    {
        int[] Shape(JsonObject of) => of.Numbers("shape").Select(side => (int)side).ToArray();
        JsonObject d = call.Get<JsonObject>("description");
        SampleStream stream = streams[d.Get<string>("name")] = collector.Open(new StreamDescription
        {
            Name = d.Get<string>("name"),
            Kind = d.Get<string>("kind"),
            Timing = d.Get<string>("timing"),
            Dtype = d.Get<string>("dtype"),
            Shape = Shape(d),
            Ragged = d["ragged"] is true,
            Extras = d.Objects("extras").Select(e => new Column(e.Get<string>("name"), e.Get<string>("dtype"), Shape(e))).ToArray(),
            Channels = (d["channels"] as List<object>)?.Cast<string>().ToArray(),
            Units = d["units"] as string,
            RateHz = d["rate_hz"] as string,
        });
        stream.NextFrame = call["frame"] as long? ?? 0;
        return stream.Id;
    }

    public bool Add(JsonObject call)
    {
        SampleStream stream = streams[call.Get<string>("name")];
        foreach (float value in call.Numbers("values")) stream.Values.Float32(value);
        foreach (float value in call.Numbers("flags")) stream.Extra(0).UInt16((int)value);
        stream.Values.Append(new byte[call["zeros"] as long? ?? 0]);
        return stream.Add(Now);
    }

    public string Take(JsonObject call) => Convert.ToBase64String(collector.TakeTick(false, call["closing"] is true).ToBytes());

    public string Rewrite(JsonObject call) =>
        Convert.ToBase64String(Tick.FromBytes(Convert.FromBase64String(call.Get<string>("tick"))).ToBytes());

    public string Reread(JsonObject call) => JsonReader.Read(call.Get<string>("text")).ToString();

    public JsonObject[] Say(JsonObject call) => new[]
    {
        Messages.Hello(collector.Name, call.Get<string>("run")), Messages.Ping(),
        Messages.Clock(ProbeOf(call, new Epoch(call.Get<string>("epoch"), call.Get<long>("wall_offset_ns")))),
        Messages.Status(new[] { call.Get<string>("problem") }),
    };

    public JsonObject[] Describe(JsonObject call)
    {
        string wearer = call.Get<string>("wearer");
        return new[]
        {
            Streams.Head(wearer), Streams.Gaze(wearer), Streams.Face(wearer, (int)call.Get<long>("weights")),
            Streams.Frame(wearer), Streams.Moves(), StreamDescription.JsonState("room"),
            StreamDescription.JsonState("arrangement"),
        }.Select(each => each.ToJson(collector.Name).With("id", each.Id(collector.Name))).ToArray();
    }

    public IEnumerable<string> Labels(JsonObject call) => call.Get<List<object>>("counts")
        .Select(count => new Timecode((long)count, (int)call.Get<long>("labels_per_s"), call["drop_frame"] is true).ToString());

    public void Hear(JsonObject call) => collector.Timecode.Hear(call["running"] as JsonObject, ProbeOf(call, Now.Epoch));

    public string Label() => collector.Timecode.At(Now)?.ToString();

    public void OpenSpool(JsonObject call)
    {
        spool?.Dispose();
        spool = new Spool(call.Get<string>("folder"), call.Get<long>("limit"), collector.Problems);
    }

    public void Spool() => spool.Append(all => collector.TakeTick(all));

    public string KeepGeometry() => spool.KeepGeometry(new byte[] { 1 });

    public bool Rewind(JsonObject call) => spool.Rewind(call.Get<string>("database"));

    public string Read()
    {
        byte[] message = spool.Read(out Spool.Position after);
        read = after ?? read;
        return message == null ? null : Convert.ToBase64String(message);
    }

    public void Acknowledge(JsonObject call) => spool.Acknowledge(read, null, call["hold"] as string);

    public string Object(JsonObject call)
    {
        if (scene == null) (scene = new SceneRecorder(collector, Keep)).Begin("Bench", "");
        SceneObject added = scene.Add(call.Get<string>("name"), null);
        added.Place(Rigid.Identity);
        return (objects[added.Name] = added).Name;
    }

    /// <summary>One frame, after objects have been put at an x, or given an openness.</summary>
    public void Frame(JsonObject call)
    {
        foreach (var at in call["x"] as JsonObject ?? new JsonObject())
            objects[at.Key].Place(new Rigid(new Vec(Convert.ToDouble(at.Value), 0, 0), default, 1));
        foreach (var at in call["openness"] as JsonObject ?? new JsonObject())
            objects[at.Key].SetState("openness", Convert.ToSingle(at.Value));
        scene.Record(Now);
    }

    /// <summary>Gives an object a shape, on a disk that refuses it or not.</summary>
    public bool Shape(JsonObject call)
    {
        diskIsFull = call["full"] is true;
        SceneObject shaped = objects[call.Get<string>("name")];
        if (!scene.CanReshape(Now)) return false;
        scene.Reshape(new List<(SceneObject, Box, List<Surface>)> { (shaped, null, Cubes(1)) });
        for (; scene.IsPacking; Thread.Sleep(1)) scene.Record(Now);
        return !shaped.NeedsShape;
    }

    public JsonObject Pack(JsonObject call)
    {
        var files = new JsonObject();
        var shapes = call.Get<JsonObject>("cubes").ToDictionary(each => each.Key, each => Cubes((long)each.Value));
        var hashes = GeometryPacker.Pack(
            shapes, glb => { files.Add(Keep(glb), Convert.ToBase64String(glb)); return Keep(glb); },
            call.Get<long>("usual"), call.Get<long>("most"));
        return new JsonObject { { "files", files }, { "hashes", hashes.Select(each => new[] { each.Key, each.Value }) } };
    }

    string Keep(byte[] glb) => diskIsFull ? throw new System.IO.IOException("No space left") : Checksums.Sha256(glb);

    static List<Surface> Cubes(long count) => Enumerable.Range(0, (int)count)
        .Select(x => new Box(new Vec(3 * x, 0, 0), new Vec(1, 1, 1)).ToSurface(new Paint())).ToList();

    static Probe ProbeOf(JsonObject call, Epoch epoch) => new Probe(
        new Instant(epoch, call.Get<long>("sent_ns")), call.Get<JsonObject>("pong"), call.Get<long>("received_ns"));
}
