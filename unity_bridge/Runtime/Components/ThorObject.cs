using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using Deixis.Core;
using UnityEngine;

namespace Deixis
{
    /// <summary>AI2-THOR's SimObjPhysics, by reflection: a package cannot refer to a project.</summary>
    /// <remarks>Its boxes are never asked for, since working them out moves the object.</remarks>
    sealed class ThorObject
    {
        public const string Stripped = "SimObjPhysics has no Type here, so objects lack their kinds "
            + "and states. Keep it from being stripped, with a link.xml.";
        static readonly (string Member, string Trait)[] Flags =
        {
            ("IsPickupable", "pickupable"), ("IsMoveable", "moveable"),
            ("IsReceptacle", "receptacle"), ("IsOpenable", "openable"),
        };
        static readonly Dictionary<Type, bool> Verdicts = new Dictionary<Type, bool>();

        readonly Component sim;
        readonly Func<bool> held, open, on;
        readonly Func<float> openness;
        readonly Func<object> contents;

        ThorObject(Component sim)
        {
            this.sim = sim;
            held = Member<bool>("isPickedUp") ?? Member<bool>("isInAgentHand");
            if (Flag("IsOpenable")) (open, openness) = (Member<bool>("IsOpen"), Member<float>("openness"));
            if (Flag("IsToggleable")) on = Member<bool>("IsToggled");
            if (Flag("IsReceptacle")) contents = Member<object>("SimObjectsContainedByReceptacle");
        }

        public string Kind => Member<object>("Type")?.Invoke()?.ToString();

        public bool IsHeld => sim != null && held != null && held();

        public static bool Is(Component component)
        {
            if (!(component is MonoBehaviour)) return false;
            Type type = component.GetType();
            if (!Verdicts.TryGetValue(type, out bool verdict))
            {
                for (Type at = type; at != null; at = at.BaseType) verdict |= at.Name == "SimObjPhysics";
                Verdicts.Add(type, verdict);
            }
            return verdict;
        }

        public static ThorObject On(Transform root) =>
            root.GetComponents<Component>().Where(Is).Select(sim => new ThorObject(sim)).FirstOrDefault();

        public IEnumerable<string> Traits() =>
            Flags.Where(each => Flag(each.Member)).Select(each => each.Trait);

        public IEnumerable<Component> Contents() => sim != null && contents?.Invoke() is IEnumerable found
            ? found.OfType<Component>()
            : Enumerable.Empty<Component>();

        public void Sample(SceneObject into)
        {
            if (sim == null) return;
            if (open != null) into.SetState("open", open());
            if (openness != null) into.SetState("openness", openness());
            if (on != null) into.SetState("on", on());
        }

        bool Flag(string name) => Member<bool>(name)?.Invoke() ?? false;

        /// <summary>
        /// Reads a field or a property, since THOR's versions differ in that. Null if it is
        /// neither.
        /// </summary>
        Func<T> Member<T>(string name)
        {
            MethodInfo getter = sim.GetType().GetProperty(name)?.GetGetMethod();
            // A delegate is called each frame without boxing.
            if (getter?.ReturnType == typeof(T))
                return (Func<T>)Delegate.CreateDelegate(typeof(Func<T>), sim, getter);
            if (getter != null && typeof(T) == typeof(object)) return () => (T)getter.Invoke(sim, null);
            FieldInfo field = sim.GetType().GetField(name);
            if (field == null || !typeof(T).IsAssignableFrom(field.FieldType)) return null;
            return () => (T)field.GetValue(sim);
        }
    }
}
