"""Where the shipped scenarios are. It imports nothing heavy, so that listing them is quick."""

from pathlib import Path


def scenario_files() -> dict[str, Path]:
    """Each scenario's file by name: inside the package in a wheel, beside `framework` in a checkout."""
    package = Path(__file__).parent
    folder = package / "scenarios" if (package / "scenarios").is_dir() else package.parents[1] / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}
