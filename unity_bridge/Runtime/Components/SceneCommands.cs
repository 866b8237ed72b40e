using System;
using System.Collections.Generic;
using System.IO;
using System.Text.RegularExpressions;
using Deixis.Core;
using UnityEngine.SceneManagement;

namespace Deixis
{
    /// <summary>
    /// Runs the hub's commands one at a time, and replies once the streams show the result.
    /// </summary>
    sealed class SceneCommands
    {
        const long PatienceNs = 120 * HostClock.SecondNs;

        readonly Commands commands;
        readonly SceneScanner scanner;
        readonly SceneRecorder recorder;
        readonly Dictionary<string, int> buildIndices = new Dictionary<string, int>();
        JsonObject command;
        long startedHostNs;
        Scene? leaving;
        (string Room, object Pose) origin;

        public SceneCommands(Commands commands, SceneScanner scanner, SceneRecorder recorder)
        {
            (this.commands, this.scanner, this.recorder) = (commands, scanner, recorder);
            for (int index = 0; index < SceneManager.sceneCountInBuildSettings; index++)
            {
                string path = SceneUtility.GetScenePathByBuildIndex(index);
                string room = RoomName(Path.GetFileNameWithoutExtension(path));
                if (room != "" && !buildIndices.ContainsKey(room)) buildIndices.Add(room, index);
            }
            commands.Offer(buildIndices.Keys, "load", "reset", "move");
        }

        /// <summary>AI2-THOR's scene FloorPlan209_physics is the room FloorPlan209.</summary>
        public static string RoomName(string scene) => Fields.Storable(Regex.Replace(scene, "_physics$", ""));

        public object MocapOrigin(string room) => room == origin.Room ? origin.Pose : null;

        public void Start(Instant at)
        {
            if (command != null || !commands.TryTake(out command)) return;
            (startedHostNs, leaving) = (at.Ns, null);
            try
            {
                Obey(command.Get<JsonObject>("order"));
            }
            catch (Exception error)
            {
                Reply(error is DeixisException ? error.Message
                    : $"Unity failed: {DeixisException.FirstLine(error)}.");
                if (!(error is DeixisException)) throw;
            }
        }

        public void Finish(Instant at)
        {
            if (command == null) return;
            bool arrived = leaving == null
                || leaving != SceneManager.GetActiveScene() && scanner.HasFinishedOnce && !recorder.IsPacking;
            if (arrived && recorder.Count == 0) Reply(SceneScanner.NothingToDraw);
            else if (arrived && recorder.IsSent) Reply(null);
            else if (at.Ns - startedHostNs > PatienceNs)
                Reply("Unity has not finished in two minutes. See its log.");
        }

        void Obey(JsonObject order)
        {
            switch (order.Get<string>("action"))
            {
                case "load":
                    string room = order.Get<string>("room");
                    if (!buildIndices.TryGetValue(room, out int index)) throw NotInBuild(room);
                    Load(index);
                    origin = (room, order["mocap_origin"]);
                    break;
                case "reset":
                    Scene active = SceneManager.GetActiveScene();
                    Load(active.buildIndex >= 0 ? active.buildIndex : throw NotInBuild(active.name));
                    break;
                case "move":
                    Rigid pose = Axes.Scene(Rigid.FromJson(order.Get<List<object>>("pose")));
                    scanner.Find(order.Get<string>("name")).Move(pose);
                    recorder.ArrangeNow();
                    break;
                default:
                    throw new DeixisException("The Unity bridge can only load, reset and move.");
            }
        }

        void Load(int buildIndex)
        {
            leaving = SceneManager.GetActiveScene();
            if (SceneManager.LoadSceneAsync(buildIndex, LoadSceneMode.Single) == null)
                throw new DeixisException("Unity could not load that scene. See its log.");
        }

        void Reply(string error)
        {
            commands.Reply(command, error);
            command = null;
        }

        static Exception NotInBuild(string room) =>
            new DeixisException($"The build has no scene {room}. Add it in Unity's Build Settings.");
    }
}
