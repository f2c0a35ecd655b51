"""`--help` with its options under headings, and the few that the common case needs first."""

import click

# By flag, so that an option has the same heading in every command. One that is not listed is a main option.
_HEADINGS = {
    "Counting": "--track --zone --line --zones --summary --crops --min-size --max-size",
    "Watching and alerts": "--serve --show --around-finds --status-text",
    "Camera (to supply or replace what is recorded)": "--fov --height --pitch --yaw --roll --trust-tags --gps-order",
    "Telemetry and terrain": "--telemetry --video-start --mount --camera-delay --gimbal --aircraft --dem --takeoff",
    "Accuracy check": "--calib --method --max-drop --check",
    "Network": "--arch --activation --attention --prune --anchors --box-loss",
    "Recipe": "--recipe --crop --lr --overhead --augment --validate-every --patience --seed",
    "Model input": "--imgsz --tile --tta --bands --names",
    "NMS": "--nms --overlap --sigma --nms-threshold --class-agnostic --max-detections",
    "Hardware": "--device --batch --workers --cluster",
}


class GroupedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        rows = {each.opts[0]: row for each in options if (row := each.get_help_record(ctx))}
        groups = {
            heading: [rows.pop(flag) for flag in flags.split() if flag in rows] for heading, flags in _HEADINGS.items()
        }
        for heading, group in {"Options": list(rows.values()), **groups}.items():
            if group:
                with formatter.section(heading):
                    formatter.write_dl(group)
