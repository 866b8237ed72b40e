using Deixis.Core;
using UnityEngine;
using UnityEngine.XR;

namespace Deixis
{
    /// <summary>Sends the head's pose, its tracking space, the camera's view and timecode.</summary>
    [DisallowMultipleComponent]
    public sealed class DeixisHeadset : DeixisSource
    {
        // Without a headset the camera is wherever the app has put it, which is valid too.
        bool hadHeadset;

        protected override void Record(Instant at)
        {
            Camera head = Agent.HeadCamera;
            Problems.Set("camera", head != null ? null
                : "The scene has no main camera, so the head is not recorded. Tag the headset's "
                + "MainCamera, and have its rig in every room.");
            if (head == null) return;
            Transform space = Agent.TrackingSpace;
            bool scaled = space != null && (space.lossyScale.ToVec() - new Vec(1, 1, 1)).Length > 1e-3;
            Problems.Set("tracking space", !scaled ? null
                : "The tracking space is scaled, so the head will not agree with mocap. Set the "
                + "scale of the camera rig to 1.");
            InputDevice device = InputDevices.GetDeviceAtXRNode(XRNode.Head);
            hadHeadset |= device.isValid;
            Agent.Headset.AddView(at, new View
            {
                Camera = head.transform.WorldPose(),
                TrackingSpace = space != null ? space.WorldPose() : Rigid.Identity,
                Tracked = !hadHeadset || device.TryGetFeatureValue(CommonUsages.isTracked, out bool on) && on,
                FovDeg = head.fieldOfView,
                WidthPx = head.pixelWidth,
                HeightPx = head.pixelHeight,
                EngineFrame = Time.frameCount,
            });
        }
    }
}
