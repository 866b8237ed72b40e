using Deixis.Core;
using UnityEngine;
#if UNITY_ANDROID && !UNITY_EDITOR
using System.Linq;
using UnityEngine.Android;
#endif

namespace Deixis
{
    /// <summary>Sends a Quest Pro's eyes and face, through Meta's SDK.</summary>
    [DisallowMultipleComponent]
    public sealed class DeixisQuestPro : DeixisSource
    {
        const string EyePermission = "com.oculus.permission.EYE_TRACKING";
        const string FacePermission = "com.oculus.permission.FACE_TRACKING";
        const string Remedy = " Allow it in the headset's settings and in OVRManager, and over "
            + "Link in the desktop app too.";
        const long RetryNs = 2 * HostClock.SecondNs;

        public bool eyes = true, face = true;

        readonly float[] weights = new float[(int)OVRFaceExpressions.FaceExpression.Max];
        OVRPlugin.EyeGazesState gazes;
        OVRFaceExpressions expressions;
        long retryHostNs;

        protected override void Begin()
        {
            retryHostNs = long.MinValue;
#if UNITY_ANDROID && !UNITY_EDITOR
            // Android drops a request that is made while another is open.
            string[] lacking = new[] { eyes ? EyePermission : null, face ? FacePermission : null }
                .Where(permission => permission != null && !IsAllowed(permission)).ToArray();
            if (lacking.Length > 0) Permission.RequestUserPermissions(lacking);
#endif
        }

        protected override void Record(Instant at)
        {
            if (at.Ns >= retryHostNs)
            {
                retryHostNs = at.Ns + RetryNs;
                Problems.Set("eyes", !eyes || StartEyes() ? null : "Eye tracking is off." + Remedy);
                Problems.Set("face", !face || StartFace() ? null : "Face tracking is off." + Remedy);
            }
            if (eyes && OVRPlugin.eyeTrackingEnabled) RecordEyes(at);
            if (face && IsFaceRunning) RecordFace(at);
        }

        bool IsFaceRunning => expressions != null && expressions.enabled && expressions.FaceTrackingEnabled;

        // Another scene's OVREyeGaze stops the tracker when it is unloaded.
        static bool StartEyes() =>
            OVRPlugin.eyeTrackingEnabled || IsAllowed(EyePermission) && OVRPlugin.StartEyeTracking();

        bool StartFace()
        {
            if (IsFaceRunning || !IsAllowed(FacePermission)) return IsFaceRunning;
            if (expressions == null) expressions = gameObject.AddComponent<OVRFaceExpressions>();
            else
            {
                // It starts the tracker when it is enabled, and disables itself if that fails.
                expressions.enabled = false;
                expressions.enabled = true;
            }
            return IsFaceRunning;
        }

        void RecordEyes(Instant at)
        {
            bool read = OVRPlugin.GetEyeGazesState(OVRPlugin.Step.Render, -1, ref gazes);
            Agent.Headset.AddGaze(at, EyeOf(OVRPlugin.Eye.Left, read), EyeOf(OVRPlugin.Eye.Right, read));
        }

        Eye EyeOf(OVRPlugin.Eye side, bool read)
        {
            if (!read) return new Eye { Confidence = float.NaN };
            OVRPlugin.EyeGazeState state = gazes.EyeGazes[(int)side];
            OVRPose inHead = state.Pose.ToOVRPose().ToHeadSpacePose();
            Rigid pose = Conversions.ToRigid(inHead.position, inHead.orientation);
            return new Eye { Pose = pose, Valid = state.IsValid, Confidence = state.Confidence };
        }

        void RecordFace(Instant at)
        {
            if (expressions.ValidExpressions) expressions.CopyTo(weights);
            else for (int index = 0; index < weights.Length; index++) weights[index] = float.NaN;
            Agent.Headset.AddFace(
                at, weights, Confidence(OVRFaceExpressions.FaceRegionConfidence.Lower),
                Confidence(OVRFaceExpressions.FaceRegionConfidence.Upper));
        }

        float Confidence(OVRFaceExpressions.FaceRegionConfidence region) =>
            expressions.TryGetWeightConfidence(region, out float confidence) ? confidence : float.NaN;

        static bool IsAllowed(string permission) =>
#if UNITY_ANDROID && !UNITY_EDITOR
            Permission.HasUserAuthorizedPermission(permission);
#else
            true;
#endif
    }
}
