using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Reflection;
using System.Threading;
using Deixis.Core;

/// <summary>Each line of input names a method of the Player or the Bench, and gets one answer.</summary>
static class Program
{
    static void Main(string[] arguments)
    {
        CultureInfo.DefaultThreadCurrentCulture = new CultureInfo(arguments[1]);
        Console.InputEncoding = Console.OutputEncoding = new System.Text.UTF8Encoding(false);
        var lines = new BlockingCollection<string>();
        new Thread(() =>
        {
            for (string line; (line = Console.ReadLine()) != null;) lines.Add(line);
            lines.CompleteAdding();
        }).Start();
        Print("half", 0.5.ToString());
        var player = arguments[0] == "player" ? new Player() : null;
        while (!lines.IsCompleted)
        {
            if (lines.TryTake(out string line, 12)) Call((object)player ?? Bench.One, JsonReader.Read(line));
            player?.Frame();
        }
        player?.Quit();
    }

    public static void Print(string key, object value) => Console.WriteLine(new JsonObject { { key, value } });

    public static float[] Numbers(this JsonObject spec, string key, params float[] otherwise) =>
        (spec[key] as List<object>)?.Select(Convert.ToSingle).ToArray() ?? otherwise;

    static void Call(object target, JsonObject call)
    {
        try
        {
            MethodInfo method = target.GetType().GetMethod(call.Get<string>("do"));
            Print("answer", method.Invoke(target, method.GetParameters().Select(_ => (object)call).ToArray()));
        }
        catch (TargetInvocationException error)
        {
            Exception cause = error.InnerException;
            Print("error", cause is DeixisException ? cause.Message : cause.ToString());
        }
    }
}
