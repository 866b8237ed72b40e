using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;

namespace UnityEngine
{
    public enum FindObjectsSortMode { None, InstanceID }

    /// <summary>A destroyed one equals null, and throws when it is used.</summary>
    public class Object
    {
        static int made;
        readonly int id = ++made;
        internal bool Destroyed;

        public virtual string name { get; set; }

        public static bool operator ==(Object a, Object b) =>
            a is null ? b is null || b.Destroyed : b is null ? a.Destroyed : a.id == b.id;
        public static bool operator !=(Object a, Object b) => !(a == b);
        public override bool Equals(object other) => this == other as Object;
        public override int GetHashCode() => id;

        public static void Destroy(Object obj) => Engine.Doomed.Enqueue(obj);

        public static void DontDestroyOnLoad(Object target) => ((GameObject)target).Persists = true;

        public static T[] FindObjectsOfType<T>() where T : Object => FindObjectsByType<T>(default);

        /// <summary>In no fixed order, as in Unity.</summary>
        public static T[] FindObjectsByType<T>(FindObjectsSortMode sortMode) where T : Object => Engine.All
            .Where(each => each.activeInHierarchy).SelectMany(each => each.Components).OfType<T>()
            .OrderBy(_ => Guid.NewGuid()).ToArray();

        internal T Living<T>(T value) => Destroyed ? throw new InvalidOperationException("It is destroyed") : value;
    }

    public sealed class GameObject : Object
    {
        internal readonly List<Component> Components = new List<Component>();
        internal bool Persists;

        public GameObject(string name)
        {
            this.name = name;
            Components.Add(transform = new Transform { Owner = this });
            Engine.All.Add(this);
        }

        public Transform transform { get; }
        public int layer { get; set; }
        public bool activeSelf { get; internal set; } = true;
        public bool activeInHierarchy =>
            Living(activeSelf) && (transform.parent == null || transform.parent.gameObject.activeInHierarchy);

        public T AddComponent<T>() where T : Component => (T)Add(typeof(T), _ => { });

        internal Component Add(Type type, Action<Component> fill)
        {
            var added = (Component)Activator.CreateInstance(type);
            added.Owner = this;
            Components.Add(added);
            fill(added);
            (added as MonoBehaviour)?.Send("OnEnable");
            return added;
        }
    }

    public class Component : Object
    {
        internal GameObject Owner;

        public GameObject gameObject => Living(Owner);
        public Transform transform => gameObject.transform;
        public override string name { get => gameObject.name; set => gameObject.name = value; }

        public T[] GetComponents<T>() => gameObject.Components.OfType<T>().ToArray();

        public void GetComponents<T>(List<T> results)
        {
            results.Clear();
            foreach (Component each in gameObject.Components)
                if (each is T fitting) results.Add(fitting);
        }

        public bool TryGetComponent<T>(out T component)
        {
            foreach (Component each in gameObject.Components)
                if (each is T fitting) return (component = fitting) != null;
            component = default;
            return false;
        }
    }

    public class Behaviour : Component
    {
        bool on = true;

        public bool enabled
        {
            get => Living(on);
            set
            {
                if (on != (on = value)) (this as MonoBehaviour)?.Send(on ? "OnEnable" : "OnDisable");
            }
        }
    }

    public class MonoBehaviour : Behaviour
    {
        readonly Dictionary<string, Action> messages = new Dictionary<string, Action>();

        internal MethodInfo Method(string message) =>
            GetType().GetMethod(message, BindingFlags.Instance | BindingFlags.NonPublic | BindingFlags.Public);

        internal void Send(string message)
        {
            if (!messages.TryGetValue(message, out Action call))
                messages[message] = call = (Action)Method(message)?.CreateDelegate(typeof(Action), this);
            call?.Invoke();
        }
    }

    public class Transform : Component
    {
        Transform above;

        public Vector3 localPosition { get; set; }
        public Quaternion localRotation { get; set; } = Quaternion.identity;
        public Vector3 localScale { get; set; } = new Vector3(1, 1, 1);
        public Transform parent => Living(above);
        public Vector3 position => parent == null ? localPosition : parent.TransformPoint(localPosition);
        public Quaternion rotation => parent == null ? localRotation : parent.rotation * localRotation;
        public Vector3 lossyScale => parent == null ? localScale : Vector3.Scale(parent.lossyScale, localScale);

        public Matrix4x4 localToWorldMatrix => new Matrix4x4(
            TransformVector(new Vector3(1, 0, 0)), TransformVector(new Vector3(0, 1, 0)),
            TransformVector(new Vector3(0, 0, 1)), position);

        public Vector3 TransformPoint(Vector3 point) => position + TransformVector(point);

        public Vector3 TransformVector(Vector3 vector)
        {
            Vector3 inParent = localRotation * Vector3.Scale(localScale, vector);
            return parent == null ? inParent : parent.TransformVector(inParent);
        }

        public int GetSiblingIndex() => Engine.All.Where(each => each.transform.parent == parent).ToList().IndexOf(Owner);

        public void SetParent(Transform p)
        {
            (Vector3 at, Quaternion turn, Vector3 size) = (position, rotation, lossyScale);
            // Right under a parent whose scale is even.
            (above, localScale) = (p, p == null ? size : size * (1 / p.lossyScale.x));
            SetPositionAndRotation(at, turn);
        }

        public void SetPositionAndRotation(Vector3 position, Quaternion rotation)
        {
            (localPosition, localRotation) = (position, rotation);
            if (parent == null) return;
            Quaternion back = Quaternion.Inverse(parent.rotation);
            Vector3 by = parent.lossyScale;
            localPosition = Vector3.Scale(back * (position - parent.position), new Vector3(1 / by.x, 1 / by.y, 1 / by.z));
            localRotation = back * rotation;
        }
    }

    public class Rigidbody : Component
    {
        public Vector3 position { get; set; }
        public Quaternion rotation { get; set; }
        public Vector3 velocity { get; set; }
        public Vector3 linearVelocity { get; set; }
        public Vector3 angularVelocity { get; set; }
        public bool isKinematic { get; set; }
    }

    public sealed class Camera : Behaviour
    {
        static Camera latest;
        public Camera() => latest = this;
        public static Camera main => latest != null ? latest : null;
        public float fieldOfView { get; set; } = 60;
        public int cullingMask { get; set; } = ~0;
        public int pixelWidth { get; internal set; } = 640;
        public int pixelHeight { get; internal set; } = 480;
    }

    public sealed class DisallowMultipleComponent : Attribute { }
    public class DefaultExecutionOrder : Attribute { public DefaultExecutionOrder(int order) { } }
    public sealed class RequireComponent : Attribute { public RequireComponent(Type requiredComponent) { } }
    public class TooltipAttribute : Attribute { public TooltipAttribute(string tooltip) { } }
    public sealed class RangeAttribute : Attribute { public RangeAttribute(float min, float max) { } }
}
