using System;

namespace Deixis.Core
{
    /// <summary>Its message is for the operator: the cause, then the next step.</summary>
    public sealed class DeixisException : Exception
    {
        public DeixisException(string message) : base(message) { }

        public static string FirstLine(Exception error) =>
            error.GetBaseException().Message.Split('\n')[0].Trim().TrimEnd('.');
    }
}
