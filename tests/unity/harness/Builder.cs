using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using Deixis;
using Deixis.Core;
using UnityEngine;

/// <summary>Makes GameObjects from a test's descriptions, which are in Unity's axes.</summary>
static class Builder
{
    const BindingFlags Any = BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic;
    static readonly Dictionary<string, Texture> Textures = new Dictionary<string, Texture>();
    static readonly Type[] Types = new[] { typeof(Builder), typeof(DeixisAgent), typeof(DeixisQuestPro), typeof(Camera) }
        .SelectMany(type => type.Assembly.GetTypes()).ToArray();

    public static Vector3 Vector(this JsonObject spec, string key, float otherwise = 0)
    {
        float[] n = spec.Numbers(key, otherwise, otherwise, otherwise);
        return new Vector3(n[0], n[1], n[2]);
    }

    public static void Build(IEnumerable<JsonObject> specs)
    {
        var batch = new Mesh { isReadable = false };
        foreach (JsonObject spec in specs) Build(spec, null, batch);
    }

    public static void Place(Transform transform, JsonObject spec)
    {
        if (spec["position"] != null) transform.localPosition = spec.Vector("position");
        if (spec["euler"] != null) transform.localRotation = Quaternion.Euler(spec.Vector("euler"));
        if (spec["scale"] != null) transform.localScale = spec.Vector("scale");
    }

    public static void Fill(object target, JsonObject values)
    {
        object As(Type type, object value) => type.IsEnum ? Enum.Parse(type, (string)value) : Convert.ChangeType(value, type);
        foreach (var value in values)
        {
            FieldInfo field = target.GetType().GetField(value.Key, Any);
            PropertyInfo property = target.GetType().GetProperty(value.Key, Any);
            if (field != null) field.SetValue(target, As(field.FieldType, value.Value));
            else property.SetValue(target, As(property.PropertyType, value.Value));
        }
    }

    static void Build(JsonObject spec, Transform parent, Mesh batch)
    {
        var made = new GameObject(spec.Get<string>("name")) { layer = (int)(spec["layer"] as long? ?? 0) };
        made.transform.SetParent(parent);
        (made.transform.localRotation, made.transform.localScale) = (Quaternion.identity, new Vector3(1, 1, 1));
        Place(made.transform, spec);
        if (spec["mesh"] != null) Draw(made, spec, batch);
        foreach (var part in spec["components"] as JsonObject ?? new JsonObject())
            made.Add(Types.First(type => type.Name == part.Key), added => Fill(added, (JsonObject)part.Value));
        foreach (JsonObject child in spec.Objects("children")) Build(child, made.transform, batch);
    }

    static void Draw(GameObject made, JsonObject spec, Mesh batch)
    {
        Mesh mesh = Sides(spec["mesh"] is "quad");
        (mesh.isReadable, mesh.Withheld) = (spec["kept"] == null, spec["kept"] is "nowhere");
        if (spec["vertex_colour"] != null)
            mesh.Colours = mesh.Points.Select(_ => Colour(spec.Numbers("vertex_colour"))).ToArray();
        Renderer renderer = spec["skinned"] is true
            ? (Renderer)made.AddComponent<SkinnedMeshRenderer>()
            : made.AddComponent<MeshRenderer>();
        Vector3[] inWorld = mesh.Points.Select(made.transform.TransformPoint).ToArray();
        (renderer.sharedMaterials, renderer.WorldBounds) = (new[] { MaterialOf(spec) }, Mesh.Around(inWorld));
        Fill(renderer, spec["renderer"] as JsonObject ?? new JsonObject());
        if (spec["static"] is true)
        {
            (renderer.isPartOfStaticBatch, ((MeshRenderer)renderer).subMeshStartIndex) = (true, batch.Parts.Count);
            batch.Parts.Add(mesh.Parts[0].Select(index => index + batch.vertexCount).ToArray());
            (batch.Points, batch.Uvs) = (batch.Points.Concat(inWorld).ToArray(), batch.Uvs.Concat(mesh.Uvs).ToArray());
            mesh = batch;
        }
        if (renderer is SkinnedMeshRenderer skin) skin.sharedMesh = mesh;
        else made.AddComponent<MeshFilter>().sharedMesh = mesh;
    }

    static Material MaterialOf(JsonObject spec)
    {
        float[] tiling = spec.Numbers("tiling", 1, 1, 0, 0);
        var material = new Material
        {
            shader = new Shader { name = spec["shader"] as string ?? "Standard" },
            Tint = Colour(spec.Numbers("colour", 1, 1, 1)),
            Tiling = new Vector2(tiling[0], tiling[1]),
            Offset = new Vector2(tiling[2], tiling[3]),
        };
        if (material.Tint.a < 1) material.renderQueue = 3000;
        if (!(spec["texture"] is JsonObject picture)) return material;
        string rgb = picture.Get<string>("rgb");
        if (!Textures.ContainsKey(rgb))
            Textures[rgb] = new Texture
            {
                width = (int)picture.Get<long>("width"),
                height = (int)picture.Get<long>("height"),
                Rgb = Convert.FromBase64String(rgb),
            };
        material.Map = Textures[rgb];
        return material;
    }

    static Color Colour(float[] n) => new Color(n[0], n[1], n[2], n.Length > 3 ? n[3] : 1);

    /// <summary>Unity's unit cube, or its quad: seen from -z, clockwise, with uv 0 at bottom left.</summary>
    static Mesh Sides(bool quad)
    {
        Vector2[] corners = { new Vector2(0, 0), new Vector2(0, 1), new Vector2(1, 1), new Vector2(1, 0) };
        Quaternion[] turns = new[] { (0, 0), (0, 90), (0, 180), (0, 270), (90, 0), (270, 0) }.Take(quad ? 1 : 6)
            .Select(deg => Quaternion.Euler(new Vector3(deg.Item1, deg.Item2, 0))).ToArray();
        Vector3 Exact(Vector3 p) => new Vector3(Math.Sign(p.x), Math.Sign(p.y), Math.Sign(p.z)) * 0.5f;
        return new Mesh
        {
            Points = turns.SelectMany(turn => corners
                .Select(uv => Exact(turn * new Vector3(uv.x - 0.5f, uv.y - 0.5f, quad ? 0 : -0.5f)))).ToArray(),
            Uvs = turns.SelectMany(_ => corners).ToArray(),
            Parts = { turns.SelectMany((_, side) => new[] { 0, 1, 2, 0, 2, 3 }.Select(i => 4 * side + i)).ToArray() },
        };
    }
}
