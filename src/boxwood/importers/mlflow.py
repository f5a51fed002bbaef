"""Finds the model in a folder that MLflow saved."""

from pathlib import Path

from boxwood.errors import ModelError
from boxwood.importers.placeholders import placeholder_fault

_FILE_BY_FLAVOUR = {
    "sklearn": "pickled_model",
    "xgboost": "data",
    "lightgbm": "data",
    "catboost": "data",
    "onnx": "data",
}


def model_file_in(path: Path) -> Path:
    """Any path but a folder, or its MLmodel file, comes back as it is."""
    if not (path.is_dir() or path.name == "MLmodel"):
        return path
    folder = path if path.is_dir() else path.parent
    if not (folder / "MLmodel").is_file():
        raise ModelError(
            f"{path} is a folder with no MLmodel file; name a model file, or an MLflow model's folder"
        )
    if fault := placeholder_fault(folder / "MLmodel"):
        raise ModelError(f"{folder / 'MLmodel'}: {fault}")
    try:
        import yaml
    except ImportError:
        raise ModelError("an MLflow folder needs PyYAML; install it, or name the model file inside") from None
    try:
        flavours = yaml.safe_load((folder / "MLmodel").read_bytes())["flavors"]
        names = [flavours[flavour][key] for flavour, key in _FILE_BY_FLAVOUR.items() if flavour in flavours]
        files: list[Path] = [(folder / name).resolve() for name in names]
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise ModelError(f"{folder / 'MLmodel'} is damaged; save the model again") from error
    if not files:
        raise ModelError(
            f"{folder} has none of the MLflow flavours that Boxwood reads: {', '.join(_FILE_BY_FLAVOUR)}"
        )
    if not files[0].is_relative_to(folder.resolve()):
        raise ModelError(f"{folder / 'MLmodel'} names a file outside its folder; name that file yourself")
    return files[0]
