"""The script that runs inside Blender and renders the job in a folder. It cannot import Deixis."""

import json
import math
import sys
from array import array
from pathlib import Path
from typing import Any

import bpy

_SKY = (0.71, 0.77, 0.85, 1)
_NOTHING = (0, 0, 0, 1)
_AMBIENT = 0.25


def _material(shader: str) -> tuple[Any, Any]:
    """Return a new material and its shader node."""
    material = bpy.data.materials.new(shader)
    material.use_nodes = True
    tree = material.node_tree
    tree.nodes.clear()
    node = tree.nodes.new(shader)
    tree.links.new(node.outputs[0], tree.nodes.new("ShaderNodeOutputMaterial").inputs[0])
    return material, node


def _paint(texture: str | None) -> Any:
    material, diffuse = _material("ShaderNodeBsdfDiffuse")
    nodes, link = material.node_tree.nodes, material.node_tree.links.new
    colour = nodes.new("ShaderNodeAttribute")
    colour.attribute_name = "colour"
    source = colour.outputs["Color"]
    if texture:
        image, product = nodes.new("ShaderNodeTexImage"), nodes.new("ShaderNodeVectorMath")
        image.image, product.operation = bpy.data.images.load(texture), "MULTIPLY"
        link(source, product.inputs[0])
        link(image.outputs["Color"], product.inputs[1])
        source = product.outputs[0]
    link(source, diffuse.inputs["Color"])
    # A little emission replaces indirect light, which would add noise.
    glow, both = nodes.new("ShaderNodeEmission"), nodes.new("ShaderNodeAddShader")
    link(source, glow.inputs["Color"])
    seen, share = nodes.new("ShaderNodeLightPath"), nodes.new("ShaderNodeMath")
    share.operation, share.inputs[1].default_value = "MULTIPLY", _AMBIENT
    link(seen.outputs["Is Camera Ray"], share.inputs[0])
    link(share.outputs[0], glow.inputs["Strength"])
    link(both.outputs[0], diffuse.outputs[0].links[0].to_socket)
    link(diffuse.outputs[0], both.inputs[0])
    link(glow.outputs[0], both.inputs[1])
    return material


def _data_material() -> Any:
    """Return a material that emits the instance id as red, and the planar depth as green.

    Blender has its own passes for these, but their file format changes between versions.
    """
    material, emission = _material("ShaderNodeEmission")
    nodes, link = material.node_tree.nodes, material.node_tree.links.new
    both = nodes.new("ShaderNodeCombineXYZ")
    link(nodes.new("ShaderNodeObjectInfo").outputs["Alpha"], both.inputs[0])
    link(nodes.new("ShaderNodeCameraData").outputs["View Z Depth"], both.inputs[1])
    link(both.outputs[0], emission.inputs["Color"])
    return material


def _numbers(path: str, kind: str = "f") -> "array[Any]":
    return array(kind, Path(path).read_bytes())


def _triples(numbers: "array[Any]") -> list[Any]:
    return list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))


def _add(scene: Any, surface: dict[str, Any], plain: Any) -> Any:
    mesh = bpy.data.meshes.new("surface")
    vertices, faces = _numbers(surface["vertices"]), _numbers(surface["faces"], "i")
    mesh.from_pydata(_triples(vertices), [], _triples(faces))
    colours = mesh.color_attributes.new("colour", "FLOAT_COLOR", "POINT")
    colours.data.foreach_set("color_srgb", _numbers(surface["colours"]))
    if "texture" in surface:
        mesh.uv_layers.new().data.foreach_set("uv", _numbers(surface["uv"]))
    mesh.materials.append(_paint(surface["texture"]) if "texture" in surface else plain)
    added = bpy.data.objects.new("surface", mesh)
    # The id is put into the alpha channel, because an object's pass index has only 15 bits.
    added.color = (1, 1, 1, surface["instance"])
    scene.collection.objects.link(added)
    return added


def _set_up(scene: Any, camera: dict[str, Any]) -> None:
    lens = bpy.data.cameras.new("camera")
    lens.sensor_fit, lens.clip_start, lens.clip_end = "VERTICAL", 1e-3, 1e4
    lens.angle_y = math.radians(camera["fov_deg"])
    # The light is at the camera, so that it is inside a room with walls and a ceiling. It has no
    # falloff, so near objects are not overexposed.
    lamp = bpy.data.lights.new("lamp", "POINT")
    lamp.energy, lamp.shadow_soft_size, lamp.use_nodes = 1, 0.1, True
    nodes = lamp.node_tree.nodes
    falloff = nodes.new("ShaderNodeLightFalloff")
    falloff.inputs["Strength"].default_value = 22
    lamp.node_tree.links.new(falloff.outputs["Constant"], nodes["Emission"].inputs["Strength"])
    x, y, z, qx, qy, qz, qw = camera["pose"]
    for data in (lamp, lens):
        placed = bpy.data.objects.new(data.name, data)
        placed.location, placed.rotation_mode = (x, y, z), "QUATERNION"
        placed.rotation_quaternion = (qw, qx, qy, qz)
        scene.collection.objects.link(placed)
    scene.camera, scene.world = placed, bpy.data.worlds.new("sky")
    scene.world.use_nodes = True
    render = scene.render
    render.engine, render.resolution_percentage = "CYCLES", 100
    render.resolution_x, render.resolution_y = camera["width"], camera["height"]
    scene.view_settings.view_transform = "Standard"
    scene.cycles.use_denoising, scene.cycles.max_bounces = False, 0


def _render(scene: Any, path: Path, samples: int, override: Any) -> None:
    scene.view_layers[0].material_override = override
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = (
        _NOTHING if override else _SKY
    )
    scene.cycles.samples, scene.cycles.filter_width = samples, 0.01 if override else 1.5
    settings = scene.render.image_settings
    settings.file_format = "OPEN_EXR" if override else "PNG"
    settings.color_depth = "32" if override else "8"
    scene.render.filepath = str(path)
    bpy.ops.render.render(write_still=True)


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene, plain, data = bpy.context.scene, _paint(None), _data_material()
    _set_up(scene, job["camera"])
    added = [(_add(scene, surface, plain), surface["instance"]) for surface in job["surfaces"]]
    for number, layer in enumerate(job["layers"]):
        for each, instance in added:
            each.hide_render = instance not in layer
        _render(scene, folder / f"colour-{number}.png", job["samples"], None)
        _render(scene, exr := folder / f"data-{number}.exr", 1, data)
        pixels = bpy.data.images.load(str(exr)).pixels
        pixels.foreach_get(values := array("f", bytes(4 * len(pixels))))
        exr.with_suffix("").write_bytes(values.tobytes())


if __name__ == "__main__":
    main(Path(sys.argv[-1]))
