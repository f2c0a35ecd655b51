"""python -m rsedge.synthetic clip.mp4"""

from pathlib import Path

import click

from rsedge.errors import RsedgeError
from rsedge.synthetic import write_clip, write_dataset


@click.command()
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--frames", type=click.IntRange(1, 1800), default=150, show_default=True, help="The clip's length.")
@click.option("--objects", type=click.IntRange(0), default=300, show_default=True, help="How many the clip passes.")
@click.option("--overwrite", is_flag=True, help="Replace a clip that rsedge did not make.")
def main(out: Path, seed: int, frames: int, objects: int, overwrite: bool) -> None:
    """Render a synthetic fly-over to OUT.mp4, or a small data set in YOLO form to the new folder OUT."""
    try:
        if out.suffix.lower() == ".mp4":
            write_clip(out, frames=frames, objects=objects, seed=seed, overwrite=overwrite)
        elif out.suffix or (out.is_dir() and any(out.iterdir())):
            raise click.BadParameter("name an .mp4 file, or a folder that is new or empty", param_hint="OUT")
        else:
            write_dataset(out, seed=seed)
    except (RsedgeError, OSError) as error:
        raise click.ClickException(str(error)) from error


main()
