"""The node's parameters, with their defaults. The launch file takes each as an argument."""

PARAMETERS: dict[str, tuple[str | bool | float, str]] = {
    "gallery": ("~/.ros/fsl-edge.db", "The gallery's file, made if missing."),
    "compressed": (False, "Read CompressedImage from IMAGE/compressed instead."),
    "model": ("auto", "A built-in name or a model folder; auto takes the gallery's own, else objects."),
    "backend": ("auto", "auto, tensorrt, cuda or cpu."),
    "precision": ("auto", "auto, fp32, fp16 or int8."),
    "false_accept_rate": (
        0.0,
        "The share of frames, or of faces, that may get a label in error; 0.0 takes the model's.",
    ),
    "whole_frame": (False, "Name the whole image as one thing, even with a model that searches."),
    "search": (False, "Search the image, even with a model that names all of it."),
    "min_size": (0.0, "The narrowest thing to look for, as a share of the image's width; 0.0 takes 0.04."),
    "boxes": ("none", "Name only these boxes, as X,Y,W,H;X,Y,W,H."),
    "head": ("auto", "How vectors are matched to labels."),
}
