using System;
using System.Collections.Generic;
using System.IO;
using Deixis.Core;
using UnityEngine;

namespace Deixis
{
    /// <summary>The link to the hub. Put it on an empty object: it outlives scene loads.</summary>
    [DisallowMultipleComponent]
    [DefaultExecutionOrder(32000)] // After whatever moves things in LateUpdate.
    public sealed class DeixisAgent : MonoBehaviour
    {
        public enum Role { Main, Interlocutor }

        [Tooltip("If empty, DEIXIS_HUB is used, or else this PC.")]
        public string hub = "";
        [Tooltip("If empty, DEIXIS_TOKEN is used. A token typed here is saved in the build.")]
        public string token = "";
        public string agentName = "unity";
        public Role wearer = Role.Main;
        [Tooltip("If empty, the main camera is used.")]
        public Camera headCamera;
        [Tooltip("What the headset's poses are relative to. If empty, the camera's parent.")]
        public Transform trackingSpace;
        [Tooltip("If empty, a folder under Application.persistentDataPath is used.")]
        public string spoolFolder = "";
        public float spoolGb = 2;

        static readonly Dictionary<string, DeixisAgent> Running = new Dictionary<string, DeixisAgent>();
        readonly List<DeixisSource> sources = new List<DeixisSource>();
        string runningName;
        (Camera Head, Transform Space) successors;

        /// <summary>Null while the component is disabled.</summary>
        public Agent Core { get; private set; }

        public HeadsetRecorder Headset { get; private set; }

        public Camera HeadCamera => headCamera != null ? headCamera
            : successors.Head != null ? successors.Head : Camera.main;

        public Transform TrackingSpace => trackingSpace != null ? trackingSpace
            : successors.Space != null ? successors.Space
            : HeadCamera != null ? HeadCamera.transform.parent : null;

        void OnEnable()
        {
            if (Running.TryGetValue(agentName, out DeixisAgent first))
            {
                // Its scene has been loaded again, and the first copy is still recording.
                // Its camera has gone with the old scene, unless the rig outlives loads too.
                first.successors = (headCamera, trackingSpace);
                Destroy(gameObject);
                return;
            }
            try
            {
                string folder = spoolFolder != "" || !Fields.IsAgentName(agentName) ? spoolFolder
                    : Path.Combine(Application.persistentDataPath, "deixis-spool", agentName);
                Core = new Agent(
                    agentName, Setting(hub, "DEIXIS_HUB") ?? "127.0.0.1:8420",
                    Setting(token, "DEIXIS_TOKEN") ?? "", folder, (long)(spoolGb * 1e9));
            }
            catch (DeixisException error)
            {
                Debug.LogError($"Deixis records nothing. {error.Message}", this);
                enabled = false;
                return;
            }
            Headset = new HeadsetRecorder(Core.Collector, wearer == Role.Main ? "main" : "interlocutor");
            Running.Add(runningName = agentName, this);
            // Else a click on the dashboard would stop the frames.
            Application.runInBackground = true;
            transform.SetParent(null);
            DontDestroyOnLoad(gameObject);
        }

        void LateUpdate()
        {
            if (Core == null) return;
            Instant now = Core.Collector.Clock.Now();
            GetComponents(sources);
            foreach (DeixisSource source in sources)
                if (source.enabled) source.RecordFrame(this, now);
            ShowProblems();
        }

        void OnApplicationPause(bool paused) => Core?.SetPaused(paused);

        void OnDisable()
        {
            if (Core == null) return;
            Running.Remove(runningName);
            Core.Dispose();
            ShowProblems();
            (Core, Headset) = (null, null);
        }

        void ShowProblems()
        {
            while (Core.Collector.Problems.TryTakeLog(out string line))
                Debug.LogWarning($"Deixis: {line}", this);
        }

        static string Setting(string typed, string variable) =>
            string.IsNullOrWhiteSpace(typed) ? Environment.GetEnvironmentVariable(variable) : typed;
    }
}
