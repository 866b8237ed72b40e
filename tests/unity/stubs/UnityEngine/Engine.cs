using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using UnityEngine.SceneManagement;

namespace UnityEngine
{
    /// <summary>The player loop.</summary>
    static class Engine
    {
        public static readonly List<GameObject> All = new List<GameObject>();
        public static readonly Queue<Object> Doomed = new Queue<Object>();
        public static readonly List<(string Path, Action Build)> Scenes = new List<(string, Action)>();
        public static Action<string> Log;
        public static Scene Active;
        public static int? Loading;

        public static void Frame()
        {
            Time.frameCount++;
            if (Loading != null && Time.frameCount % 4 == 0) Load(Loading.Value);
            SendAll("Update");
            SendAll("LateUpdate");
            while (Doomed.Count > 0) Remove(Doomed.Dequeue());
        }

        public static void Load(int index)
        {
            foreach (GameObject each in All.Where(each => each.transform.parent == null && !each.Persists).ToArray())
                Remove(each);
            Active = new Scene(Active.Handle + 1, index, Path.GetFileNameWithoutExtension(Scenes[index].Path));
            Loading = null;
            Scenes[index].Build();
        }

        public static void SendAll(string message)
        {
            for (int index = 0; index < All.Count; index++)
                for (int part = 0; part < All[index].Components.Count; part++)
                    if (All[index].Components[part] is MonoBehaviour script && script.enabled) script.Send(message);
        }

        static void Remove(Object doomed)
        {
            if (doomed is GameObject gone && !gone.Destroyed)
            {
                foreach (GameObject child in All.Where(each => each.transform.parent == gone.transform).ToArray())
                    Remove(child);
                foreach (MonoBehaviour script in gone.Components.OfType<MonoBehaviour>()) script.enabled = false;
                gone.Components.ForEach(component => component.Destroyed = true);
                All.Remove(gone);
            }
            doomed.Destroyed = true;
        }
    }

    public class AsyncOperation { }

    public class Time
    {
        public static int frameCount { get; internal set; }
    }

    public class Debug
    {
        public static void LogWarning(object message, Object context) => Engine.Log($"{message}");
        public static void LogError(object message, Object context) => Engine.Log($"{message}");
    }

    public class Application
    {
        public static string persistentDataPath { get; internal set; }
        public static string productName => "Stubs";
        public static string version => "1.0";
        public static string unityVersion => "0.0";
        public static bool runInBackground { get; set; }
    }
}

namespace UnityEngine.SceneManagement
{
    public enum LoadSceneMode { Single, Additive }

    public struct Scene
    {
        internal readonly int Handle;
        internal Scene(int handle, int buildIndex, string name) => (Handle, this.buildIndex, this.name) = (handle, buildIndex, name);
        public string name { get; }
        public int buildIndex { get; }
        public static bool operator ==(Scene lhs, Scene rhs) => lhs.Handle == rhs.Handle;
        public static bool operator !=(Scene lhs, Scene rhs) => lhs.Handle != rhs.Handle;
        public override bool Equals(object other) => other is Scene scene && this == scene;
        public override int GetHashCode() => Handle;
    }

    public class SceneManager
    {
        public static int sceneCountInBuildSettings => Engine.Scenes.Count;
        public static Scene GetActiveScene() => Engine.Active;

        public static AsyncOperation LoadSceneAsync(int sceneBuildIndex, LoadSceneMode mode)
        {
            Engine.Loading = sceneBuildIndex;
            return new AsyncOperation();
        }
    }

    public static class SceneUtility
    {
        public static string GetScenePathByBuildIndex(int buildIndex) => Engine.Scenes[buildIndex].Path;
    }
}

namespace UnityEngine.XR
{
    public enum XRNode { LeftEye, RightEye, CenterEye, Head }

    public struct InputFeatureUsage<T> { }

    public static class CommonUsages
    {
        public static InputFeatureUsage<bool> isTracked;
    }

    public struct InputDevice
    {
        internal static bool Tracked = true;
        public bool isValid => true;

        public bool TryGetFeatureValue(InputFeatureUsage<bool> usage, out bool value)
        {
            value = Tracked;
            return true;
        }
    }

    public class InputDevices
    {
        public static InputDevice GetDeviceAtXRNode(XRNode node) => default;
    }
}

namespace UnityEngine.Android
{
    /// <summary>The wearer says yes to whatever is asked, unless a test has them refuse.</summary>
    public struct Permission
    {
        internal static bool Refuses;
        static readonly HashSet<string> Asked = new HashSet<string>();
        public static bool HasUserAuthorizedPermission(string permission) => !Refuses && Asked.Contains(permission);
        public static void RequestUserPermissions(string[] permissions) => Asked.UnionWith(permissions);
    }
}
