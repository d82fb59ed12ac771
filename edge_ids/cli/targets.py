"""edge-ids targets"""

import importlib.util
import shutil

import click


@click.command("targets")
def command() -> None:
    """List each target, what it needs, and whether that is here."""
    from edge_ids.targets.fpga.tools import requirements
    from edge_ids.targets.profile import all_profiles

    def package(module: str, name: str) -> tuple[str, bool, str]:
        return name, importlib.util.find_spec(module) is not None, f"pip install {name}"

    def program(purpose: str, how: str, *names: str) -> tuple[str, bool, str]:
        return f"{names[0]}, {purpose}", any(map(shutil.which, names)), how

    needs = {
        "tflite": [
            package("ai_edge_litert", "ai-edge-litert"),
            program("for bench --ssh", "apt install openssh-client", "ssh"),
            program(
                "for bench --emulate", "apt install qemu-user-static", "qemu-aarch64", "qemu-aarch64-static"
            ),
        ],
        "onnx": [package("onnxruntime", "onnxruntime")],
        "fpga": [package("hls4ml", "hls4ml"), *requirements()],
    }
    for profile in all_profiles().values():
        click.echo(
            f"{profile.name}: {profile.description}\n  edge-ids {profile.command} --target {profile.name}"
        )
        for what, is_here, how in needs[profile.kind]:
            click.echo(f"  here     {what}" if is_here else f"  missing  {what} ({how})")
