using System;
using Deixis.Core;
using UnityEngine;

namespace Deixis
{
    /// <summary>
    /// A component that sends samples. It needs a DeixisAgent on the same object, which gives all
    /// its sources the same timestamp in each frame.
    /// </summary>
    [RequireComponent(typeof(DeixisAgent))]
    public abstract class DeixisSource : MonoBehaviour
    {
        // A fault that comes and goes stays long enough to be read.
        const long ShownNs = 5 * HostClock.SecondNs;
        Agent begunFor;
        long? failedHostNs;

        protected DeixisAgent Agent { get; private set; }

        protected Problems Problems => begunFor.Collector.Problems;

        string Topic => GetType().Name + " component";

        /// <summary>Called before the first frame of each run of the agent.</summary>
        protected virtual void Begin() { }

        protected abstract void Record(Instant at);

        internal void RecordFrame(DeixisAgent agent, Instant at)
        {
            try
            {
                if (begunFor != agent.Core)
                {
                    (Agent, begunFor) = (agent, agent.Core);
                    Begin();
                }
                Record(at);
                if (at.Ns - failedHostNs > ShownNs) Recover();
            }
            catch (Exception error)
            {
                if (error is DeixisException) Problems.Set(Topic, error.Message);
                else Problems.Failed(Topic, error);
                failedHostNs = at.Ns;
            }
        }

        protected virtual void OnDisable()
        {
            if (failedHostNs != null) Recover();
        }

        void Recover()
        {
            Problems.Set(Topic, null);
            failedHostNs = null;
        }
    }
}
