using System;
using UnityEngine;

[assembly: System.Runtime.CompilerServices.InternalsVisibleTo("Harness")]

public struct OVRPose
{
    public Vector3 position;
    public Quaternion orientation;
}

public static class OVRExtensions
{
    public static OVRPose ToOVRPose(this OVRPlugin.Posef p) => p.InUnityAxes;

    public static OVRPose ToHeadSpacePose(this OVRPose trackingSpacePose)
    {
        Quaternion back = Quaternion.Inverse(OVRPlugin.Head.orientation);
        return new OVRPose
        {
            position = back * (trackingSpacePose.position - OVRPlugin.Head.position),
            orientation = back * trackingSpacePose.orientation,
        };
    }
}

/// <summary>Its poses are in the tracking space.</summary>
public static class OVRPlugin
{
    public enum Step { Render = -1, Physics = 0 }
    public enum Eye { None = -1, Left = 0, Right = 1 }

    public struct Posef
    {
        internal OVRPose InUnityAxes;
    }

    public struct EyeGazeState
    {
        public Posef Pose;
        public float Confidence;
        internal bool Valid;
        public bool IsValid => Valid;
    }

    public struct EyeGazesState
    {
        public EyeGazeState[] EyeGazes;
        public double Time;
    }

    internal static readonly EyeGazeState[] Eyes = new EyeGazeState[2];
    internal static OVRPose Head;

    public static bool eyeTrackingEnabled { get; private set; }

    public static bool StartEyeTracking() => eyeTrackingEnabled = true;

    public static bool GetEyeGazesState(Step stepId, int frameIndex, ref EyeGazesState eyeGazesState)
    {
        eyeGazesState.EyeGazes = Eyes;
        return eyeTrackingEnabled;
    }
}

/// <summary>Weight i of frame n is 1 / (n + i), so that a test can tell every sample's bits.</summary>
public class OVRFaceExpressions : MonoBehaviour
{
    public enum FaceExpression { Invalid = -1, Max = 70 }
    public enum FaceRegionConfidence { Lower, Upper, Max }

    internal static bool Valid = true;
    public bool FaceTrackingEnabled => enabled;
    public bool ValidExpressions => Valid;

    public void CopyTo(float[] array, int startIndex = 0)
    {
        if (!ValidExpressions) throw new InvalidOperationException("There are no weights");
        for (int index = 0; index < (int)FaceExpression.Max; index++)
            array[startIndex + index] = (float)(1.0 / (Time.frameCount + index));
    }

    public bool TryGetWeightConfidence(FaceRegionConfidence region, out float weightConfidence)
    {
        weightConfidence = !ValidExpressions ? 0 : region == FaceRegionConfidence.Lower ? 0.25f : 0.75f;
        return ValidExpressions;
    }
}
