using Deixis.Core;
using UnityEngine;

namespace Deixis
{
    /// <summary>Between Unity's types and the core's. No axis changes here.</summary>
    public static class Conversions
    {
        public static Vec ToVec(this Vector3 v) => new Vec(v.x, v.y, v.z);

        public static Vector3 ToUnity(this Vec v) => new Vector3((float)v.X, (float)v.Y, (float)v.Z);

        public static Rigid ToRigid(Vector3 position, Quaternion turn) =>
            new Rigid(position.ToVec(), new Vec(turn.x, turn.y, turn.z), turn.w);

        public static Rigid WorldPose(this Transform of) => ToRigid(of.position, of.rotation);

        public static Quaternion Rotation(this Rigid pose) =>
            new Quaternion((float)pose.Axis.X, (float)pose.Axis.Y, (float)pose.Axis.Z, (float)pose.W);

        public static Affine ToAffine(this Matrix4x4 m) => new Affine(
            new Vec(m.m00, m.m10, m.m20), new Vec(m.m01, m.m11, m.m21),
            new Vec(m.m02, m.m12, m.m22), new Vec(m.m03, m.m13, m.m23));
    }
}
