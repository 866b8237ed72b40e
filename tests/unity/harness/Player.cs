using System;
using System.Collections.Generic;
using System.Linq;
using Deixis;
using Deixis.Core;
using UnityEngine;

/// <summary>Plays a lab's app on the stubs, with the real components.</summary>
sealed class Player
{
    static readonly Func<long> AllocatedBytes = (Func<long>)typeof(GC)
        .GetMethod("GetAllocatedBytesForCurrentThread").CreateDelegate(typeof(Func<long>));

    readonly Queue<long> allocations = new Queue<long>(200);
    (Transform What, Vector3 Step, int Frames) sliding;
    Quaternion gaze = Quaternion.identity;
    bool started, paused, rightEyeOpen = true;

    public void Start(JsonObject call)
    {
        Engine.Log = line => Program.Print("log", line);
        Application.persistentDataPath = call.Get<string>("data");
        UnityEngine.Android.Permission.Refuses = call["refuses"] is true;
        foreach (var scene in call.Get<JsonObject>("scenes"))
            Engine.Scenes.Add(($"Assets/{scene.Key}.unity", () => Builder.Build(((List<object>)scene.Value).Cast<JsonObject>())));
        Engine.Load(0);
        started = true;
    }

    public void Frame()
    {
        if (!started || paused) return;
        if (sliding.Frames-- > 0) sliding.What.localPosition += sliding.Step;
        if (Camera.main != null) Track(Camera.main.transform);
        long before = AllocatedBytes();
        Engine.Frame();
        allocations.Enqueue(AllocatedBytes() - before);
        if (allocations.Count > 100) allocations.Dequeue();
    }

    public void Quit() => Engine.SendAll("OnDisable");

    public int FrameCount() => Time.frameCount;

    public long[] Allocations() => allocations.ToArray();

    public void Add(JsonObject call) => Builder.Build(call.Objects("objects"));

    public void Place(JsonObject call) => Builder.Place(Named(call), call);

    public void Slide(JsonObject call) => sliding = (Named(call), call.Vector("step"), (int)call.Get<long>("frames"));

    public void Hang(JsonObject call) => Named(call).SetParent(Named(call, "under"));

    public void Show(JsonObject call) => Named(call).gameObject.activeSelf = call.Get<bool>("active");

    public void Destroy(JsonObject call) => UnityEngine.Object.Destroy(Named(call).gameObject);

    public void Set(JsonObject call) => Builder.Fill(
        Named(call).GetComponents<Component>().Single(each => each.GetType().Name == call.Get<string>("component")),
        call.Get<JsonObject>("values"));

    public float[] Where(JsonObject call) => Named(call).WorldPose().ToArray();

    /// <summary>Turns both eyes, in the head's frame.</summary>
    public void Look(JsonObject call) => gaze = Quaternion.Euler(call.Vector("euler"));

    public void LoseTracking() => rightEyeOpen = OVRFaceExpressions.Valid = UnityEngine.XR.InputDevice.Tracked = false;

    public void Allow() => UnityEngine.Android.Permission.Refuses = false;

    public void Pause(JsonObject call)
    {
        paused = call.Get<bool>("paused");
        DeixisAgent agent = UnityEngine.Object.FindObjectsOfType<DeixisAgent>().Single();
        agent.Method("OnApplicationPause").Invoke(agent, new object[] { paused });
    }

    void Track(Transform head)
    {
        OVRPlugin.Head = new OVRPose { position = head.localPosition, orientation = head.localRotation };
        for (int side = 0; side < 2; side++)
        {
            var pose = new OVRPose
            {
                position = head.localPosition + head.localRotation * new Vector3(side == 0 ? -0.03f : 0.03f, 0, 0.01f),
                orientation = head.localRotation * gaze,
            };
            OVRPlugin.Eyes[side] = new OVRPlugin.EyeGazeState
            {
                Pose = new OVRPlugin.Posef { InUnityAxes = pose },
                Confidence = side == 0 ? 0.5f : 1,
                Valid = side == 0 || rightEyeOpen,
            };
        }
    }

    static Transform Named(JsonObject call, string key = "name") =>
        Engine.All.First(each => each.name == call.Get<string>(key)).transform;
}
