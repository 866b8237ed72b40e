using System.Collections.Generic;
using System.Linq;
using UnityEngine;

public enum SimObjType { Undefined, Cabinet, Cup, DiningTable, FloorLamp }

/// <summary>AI2-THOR's members, each a field or a property as it is there.</summary>
public class SimObjPhysics : MonoBehaviour
{
    public SimObjType Type;
    public bool isInAgentHand, IsReceptacle, IsPickupable, IsMoveable, IsToggleable, IsOpenable;

    public bool isPickedUp => isInAgentHand;
    public bool IsToggled { get; internal set; }
    public bool IsOpen => IsOpenable && openness > 0;

    // As there, it throws for what cannot be opened.
    public float openness => IsOpenable ? Opened : throw new System.NullReferenceException();

    public List<SimObjPhysics> SimObjectsContainedByReceptacle => FindObjectsOfType<SimObjPhysics>()
        .Where(other => other != this && Enumerable.Range(0, 3)
            .All(axis => System.Math.Abs((other.transform.position - transform.position)[axis]) < 0.6))
        .ToList();

    internal float Opened { get; set; }
}
