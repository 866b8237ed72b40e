using UnityEngine;

namespace Deixis
{
    /// <summary>
    /// Records this GameObject and its children as one object, or leaves them out.
    /// </summary>
    [DisallowMultipleComponent]
    public sealed class DeixisObject : MonoBehaviour
    {
        [Tooltip("For avatars, menus and pointers: the hub draws bodies from mocap.")]
        public bool ignore;
        [Tooltip("If empty, the GameObject's name is used.")]
        public string objectName = "";
        [Tooltip("Such as Painting.")]
        public string kind = "";
        public bool pickupable;
        [Tooltip("Set this from your own code while the object is held.")]
        public bool held;
    }
}
