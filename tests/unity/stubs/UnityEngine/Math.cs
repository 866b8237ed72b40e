// These stubs have Unity's signatures and, where a test needs it, its behaviour. What Unity lacks
// is internal, so that only the harness can use it.
using System;

[assembly: System.Runtime.CompilerServices.InternalsVisibleTo("Harness")]
[assembly: System.Runtime.CompilerServices.InternalsVisibleTo("Oculus.VR")]

namespace UnityEngine
{
    public struct Vector2
    {
        public float x, y;
        public Vector2(float x, float y) => (this.x, this.y) = (x, y);
        public float this[int index] => index == 0 ? x : y;
    }

    public struct Vector3
    {
        public float x, y, z;
        public Vector3(float x, float y, float z) => (this.x, this.y, this.z) = (x, y, z);
        public static Vector3 zero => default;
        public float this[int index] => index == 0 ? x : index == 1 ? y : z;
        public static Vector3 operator +(Vector3 a, Vector3 b) => new Vector3(a.x + b.x, a.y + b.y, a.z + b.z);
        public static Vector3 operator -(Vector3 a, Vector3 b) => a + b * -1;
        public static Vector3 operator *(Vector3 a, float d) => new Vector3(a.x * d, a.y * d, a.z * d);
        public static Vector3 Scale(Vector3 a, Vector3 b) => new Vector3(a.x * b.x, a.y * b.y, a.z * b.z);
    }

    public struct Quaternion
    {
        public float x, y, z, w;
        public Quaternion(float x, float y, float z, float w) => (this.x, this.y, this.z, this.w) = (x, y, z, w);
        public static Quaternion identity => new Quaternion(0, 0, 0, 1);
        public static Quaternion Inverse(Quaternion q) => new Quaternion(-q.x, -q.y, -q.z, q.w);

        public static Quaternion Euler(Vector3 euler)
        {
            float Sin(float deg) => (float)Math.Sin(deg * Math.PI / 360);
            float Cos(float deg) => (float)Math.Cos(deg * Math.PI / 360);
            return new Quaternion(0, Sin(euler.y), 0, Cos(euler.y))
                * new Quaternion(Sin(euler.x), 0, 0, Cos(euler.x))
                * new Quaternion(0, 0, Sin(euler.z), Cos(euler.z));
        }

        public static Quaternion operator *(Quaternion a, Quaternion b) => new Quaternion(
            a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y, a.w * b.y - a.x * b.z + a.y * b.w + a.z * b.x,
            a.w * b.z + a.x * b.y - a.y * b.x + a.z * b.w, a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z);

        public static Vector3 operator *(Quaternion q, Vector3 v)
        {
            Quaternion turned = q * new Quaternion(v.x, v.y, v.z, 0) * Inverse(q);
            return new Vector3(turned.x, turned.y, turned.z);
        }
    }

    public struct Matrix4x4
    {
        public float m00, m10, m20, m01, m11, m21, m02, m12, m22, m03, m13, m23;

        internal Matrix4x4(Vector3 x, Vector3 y, Vector3 z, Vector3 origin)
        {
            (m00, m10, m20, m01, m11, m21) = (x.x, x.y, x.z, y.x, y.y, y.z);
            (m02, m12, m22, m03, m13, m23) = (z.x, z.y, z.z, origin.x, origin.y, origin.z);
        }

        public static Matrix4x4 identity =>
            new Matrix4x4(new Vector3(1, 0, 0), new Vector3(0, 1, 0), new Vector3(0, 0, 1), default);
    }

    public struct Color
    {
        public float r, g, b, a;
        public Color(float r, float g, float b, float a) => (this.r, this.g, this.b, this.a) = (r, g, b, a);
        public static Color white => new Color(1, 1, 1, 1);
        public float this[int index] => index == 0 ? r : index == 1 ? g : index == 2 ? b : a;
    }

    public struct Bounds
    {
        public Vector3 center { get; set; }
        public Vector3 extents { get; set; }
    }

    public struct Rect
    {
        public Rect(float x, float y, float width, float height) { }
    }
}
