"""Keeps the import paths of earlier releases working, from one table."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old path, and the modules that now hold its names. An old folder has none.
MOVED: dict[str, list[str]] = {
    "architecture": ["spec.architecture"],
    "ascend": [],
    "ascend.machine": ["deploy.machine", "runtime.host"],
    "ascend.plan": ["deploy.plan"],
    "ascend.stacks": ["deploy.stacks"],
    "checkpoint": ["weights.pt_file"],
    "cli.attention": ["cli.commands.attention"],
    "cli.compare": ["cli.commands.compare"],
    "cli.convert": ["cli.commands.convert"],
    "cli.doctor": ["cli.commands.doctor"],
    "cli.download": ["cli.commands.download"],
    "cli.embed": ["cli.commands.embed"],
    "cli.evaluate": ["cli.commands.evaluate"],
    "cli.export": ["cli.commands.export"],
    "cli.finetune": ["cli.commands.finetune"],
    "cli.inputs": ["cli.arguments"],
    "cli.models": ["cli.arguments"],
    "cli.outputs": ["cli.arguments"],
    "cli.pack": ["cli.commands.pack"],
    "cli.predict": ["cli.commands.predict"],
    "cli.pretrain": ["cli.commands.pretrain"],
    "cli.scan": ["cli.commands.scan"],
    "cli.selfcheck": ["cli.commands.selfcheck"],
    "cli.tables": ["cli.arguments"],
    "cli.trace": ["cli.commands.trace"],
    "data": [],
    "data.bare_lines": ["sequences.readers"],
    "data.batching": ["embedding.batching"],
    "data.benchmark_files": ["datasets.benchmark_files"],
    "data.benchmarks": ["datasets.benchmarks"],
    "data.corpus": ["datasets.corpus"],
    "data.download": ["files.download"],
    "data.entry": ["sequences.entries"],
    "data.examples": ["datasets.examples"],
    "data.files": ["files.paths", "files.outputs"],
    "data.formats": ["files.formats"],
    "data.labels": ["datasets.labels"],
    "data.predictions": ["embedding.prediction_table"],
    "data.readers": ["sequences.readers"],
    "data.records": ["sequences.records"],
    "data.sequences": ["sequences.cleaning"],
    "data.sniff": ["files.formats"],
    "data.splits": ["datasets.splits"],
    "data.spreadsheet": ["files.outputs"],
    "data.tables": ["sequences.tables"],
    "data.tokens": ["spec.tokens", "spec.architecture"],
    "data.variants": ["sequences.variants"],
    "data.workbook": ["sequences.workbook"],
    "device": ["runtime.device", "runtime.host", "model"],
    "distributed": ["runtime.distributed"],
    "doctor": [],
    "doctor.ascend": ["deploy.doctor.ascend"],
    "doctor.examine": ["deploy.doctor.examine"],
    "doctor.packages": ["deploy.doctor.checks"],
    "doctor.result": ["deploy.doctor.checks"],
    "doctor.trial": ["deploy.doctor.trial"],
    "embed_file": ["embedding.to_file"],
    "embedder": ["embedding.embedder"],
    "embedding_files": [],
    "embedding_files.journal": ["embedding.to_file"],
    "embedding_files.writers": ["embedding.writers"],
    "fast_cpu": [],
    "fast_cpu.fused": ["runtime.fast_cpu.layers"],
    "fast_cpu.lanes": ["runtime.fast_cpu.lanes"],
    "fast_cpu.shapes": ["runtime.fast_cpu.layers"],
    "fast_cpu.spectral": ["runtime.fast_cpu.convolutions"],
    "fast_cpu.subnormals": ["runtime.fast_cpu.subnormals"],
    "fast_cpu.swap": ["runtime.fast_cpu.swap"],
    "fast_cpu.trainable": ["runtime.fast_cpu.layers"],
    "folding": ["model"],
    "launch": ["runtime.host"],
    "metrics": ["datasets.metrics"],
    "pack": ["deploy.pack"],
    "parity.cases": ["parity.recording"],
    "parity.gate": ["parity.tolerance"],
    "parity.side": ["parity.evidence"],
    "parity.verdict_report": ["parity.verdict"],
    "plots.residues": ["plots.canvas"],
    "port": ["parity.port"],
    "predictor": ["embedding.predictor"],
    "progress": ["runtime.progress"],
    "scan": ["embedding.scan"],
    "selfcheck": ["parity.selfcheck"],
    "tasks": ["spec.tasks"],
    "tuned": ["model"],
    "weights.fitting": ["weights.match_shapes"],
    "weights.head": ["spec.head"],
    "weights.pickled_forms": ["weights.keras_pickle"],
    "weights.saved": ["weights.match_shapes"],
    "weights.table": ["weights.name_map", "spec.head"],
}


class MovedModules:
    """An import hook. It goes first, or a folder that an upgrade left behind would be found."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != __package__ or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=not MOVED[old])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.partition(".")[2]
        homes = [importlib.import_module(f".{new}", __package__) for new in MOVED[old]]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]  # the same object, so that patches reach it
            return
        for home in reversed(homes):
            vars(module).update({k: v for k, v in vars(home).items() if not k.startswith("__")})
