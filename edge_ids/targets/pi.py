"""The bundle for a Raspberry Pi."""

import shutil

from edge_ids.assets import FIRMWARE
from edge_ids.model.folder import seal
from edge_ids.model.gate import GATE
from edge_ids.runtime.backends.litert import FLOAT_COPY
from edge_ids.runtime.errors import UsageError
from edge_ids.targets.int8 import integer_model
from edge_ids.targets.profile import Profile
from edge_ids.targets.protocol import Built, Job, Need
from edge_ids.targets.tflite.model import TfliteModel
from edge_ids.targets.zipapp import write_zipapp


class PiTarget:
    command, gate = "export", GATE

    def __init__(self, profile: Profile) -> None:
        self.name, self.description = profile.name, profile.description

    def needs(self) -> list[Need]:
        return [
            Need.package("ai_edge_litert", "ai-edge-litert"),
            Need.program("for bench --ssh", "apt install openssh-client", "ssh"),
            Need.program(
                "for bench --emulate", "apt install qemu-user-static", "qemu-aarch64", "qemu-aarch64-static"
            ),
        ]

    def write(self, job: Job) -> Built:
        if job.options.precision not in (None, "int8", "float32"):
            raise UsageError(f"the precision must be int8 or float32, not {job.options.precision!r}")
        manifest = job.model.bundle_manifest(self.name, "litert")
        model, advice = TfliteModel.in_float(job.model.graph, manifest), ""
        if job.options.precision != "float32":
            model.write(job.folder / FLOAT_COPY)
            seal(job.folder / FLOAT_COPY, model.manifest, model.backend(), job.generated_rows)
            integer = integer_model(job.model)
            model = TfliteModel.in_int8(integer, manifest, job.generated_rows)
            advice = (
                f"The error arises in {integer.weak_point}. Export with --precision float32, or distil the "
                "model: edge-ids train DATA --teacher MODEL."
            )
        model.write(job.folder)
        shutil.copytree(FIRMWARE / "rpi", job.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        write_zipapp(job.folder)
        return Built(model.manifest, model.backend(), advice)
