"""Names for a stream's values, so that every table calls them the same."""

from itertools import product

from deixis.streams import POSE_CHANNELS, RAY_CHANNELS, Column, StreamDescription


def value_names(description: StreamDescription) -> dict[str, list[str]]:
    """The names in each array's flattened row, such as `Hip.x`, or `Hip.error` for an extra."""
    found: dict[str, list[str]] = {}
    taken: set[str] = set()
    for column in description.columns:
        found[column.name] = []
        for label in _labels(description, column):
            found[column.name].append(name := f"{column.name}.{label}" if label in taken else label)
            taken.add(name)
    return found


def fully_named(description: StreamDescription) -> StreamDescription:
    """The description, with the names of bones or speakers on the axes that have no names."""
    names: dict[str, tuple[str, ...]] = {}
    if description.bones and description.shape == (len(description.bones), 7):
        names = {"items": tuple(b.name for b in description.bones), "channels": POSE_CHANNELS}
    elif description.kind == "audio":
        speakers = enumerate(description.speakers, start=1)
        names = {"channels": tuple(name or f"channel {number}" for number, name in speakers)}
    return description.model_copy(
        update={axis: given for axis, given in names.items() if not getattr(description, axis)}
    )


def holds_json(description: StreamDescription) -> bool:
    """Whether each sample's rows are the bytes of one JSON value."""
    return description.ragged and (description.units, description.dtype) == ("json", "uint8")


def value_units(description: StreamDescription) -> dict[str, str]:
    """The unit of each name in `values`. Parts of a quaternion or direction have the unit `1`."""
    names = value_names(description)["values"]
    if description.kind == "audio":
        return dict.fromkeys(names, "full scale" if "float" in description.dtype else "PCM")
    ratios: dict[tuple[str, ...], tuple[str, ...]] = {
        POSE_CHANNELS: POSE_CHANNELS[3:],
        RAY_CHANNELS: RAY_CHANNELS[3:],
    }
    unitless = ratios.get(description.channels, ())
    units = description.units or ("m" if description.bones else "")
    return {name: "1" if name.rpartition(".")[2] in unitless else units for name in names}


def _labels(description: StreamDescription, column: Column) -> list[str]:
    axes = [[str(index) for index in range(length)] for length in column.shape]
    if axes and len(set(description.items)) == column.shape[0]:
        axes[0] = list(description.items)
    if column.name == "values" and axes and len(set(description.channels)) == column.shape[-1]:
        axes[-1] = list(description.channels)
    else:
        axes.append([column.name])
    return [".".join(parts) for parts in product(*axes)]
