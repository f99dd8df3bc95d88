"""Write a trained network as a model file, with its thresholds.

python -m recipes.detector.exporting FOLDER LINEAGE trunk|large|fast OUT.model

It maps with 8-bit integers, which a CPU runs twice as fast. The convolutions are also kept in full, to be trained on.
"""

import argparse
import logging
import os
import tempfile
from pathlib import Path

import numpy as np
import torch

from crownmap.delineate.detector.layout import CURRENT, DESCRIPTION_CELLS, STRIDE, TRUNK_SQUARES, sharpness
from crownmap.delineate.detector.manifest import Manifest
from crownmap.delineate.detector.running import FAST_GRAPH, GRAPH, TRUNK_GRAPH, trunk_context
from crownmap.delineate.detector.training.calibration import calibrated
from crownmap.delineate.detector.training.network import CrownNetwork
from crownmap.delineate.detector.training.trials import layers_of
from crownmap.models.onnx_graph import export_graph
from recipes.detector import lineages
from recipes.detector.lessons import Pupil
from recipes.detector.trunk import LargeNetwork

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
PATCHES = 30  # that set the range of each layer's values
TRIAL_CELLS = 500_000
INNER = ("/layer", "/widest", "/to_", "/finish", "/describe/", "/sensed")
# With all 8 bits in the weights, sums overflow on processors without VNNI.
SAFE = {"per_channel": True, "reduce_range": True}


def _rewritten(graph, quantise):
    """A graph with its constants folded, and then passed from file to file through `quantise`."""
    import onnxruntime

    logging.disable(logging.WARNING)  # it advises the folding of constants, which is done here
    with tempfile.TemporaryDirectory() as folder:
        folded, small = Path(folder, "folded.onnx"), Path(folder, "small.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        onnxruntime.InferenceSession(graph, options)
        quantise(folded, small)
        return small.read_bytes()


def quantised_network(graph, examples, trunk=None):
    import onnx
    from onnxruntime import quantization

    def feeds():
        for example in examples[:: len(examples) // PATCHES + 1]:
            names = example.layer_names
            for shown in sorted({names, names[:1], names[1:2] if "height" in names else names}):
                own = layers_of(example, shown, sharpness(example.pixel)).feeds()
                yield own | ({"context": trunk_context(trunk, own["colour"], own["height"])} if trunk else {})

    class Reader(quantization.CalibrationDataReader):
        inputs = feeds()

        def get_next(self):
            return next(self.inputs, None)

    def quantise(folded, small):
        quantization.quantize_static(
            folded,
            small,
            Reader(),
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
            nodes_to_quantize=[node.name for node in onnx.load(folded).graph.node if node.name.startswith(INNER)],
            **SAFE,
        )

    return _rewritten(graph, quantise)


def quantised_trunk(trunk):
    from onnxruntime import quantization

    cells = TRUNK_SQUARES * DESCRIPTION_CELLS
    blank = {"colour": torch.zeros(1, 3, cells * STRIDE, cells * STRIDE), "height": torch.zeros(1, 1, cells, cells)}
    return _rewritten(
        export_graph(trunk, blank, {}),
        lambda folded, small: quantization.quantize_dynamic(folded, small, ["MatMul"], **SAFE),
    )


def graphs_of(kept, stage, examples):
    trained = {"trunk": LargeNetwork, "large": CrownNetwork, "fast": lambda: Pupil(CrownNetwork())}[stage]()
    trained.load_state_dict(kept["weights"])
    trunk = quantised_trunk(trained.trunk) if stage == "trunk" else kept["trunk"]
    graph = getattr(trained, "network", trained).to_graph(context=bool(trunk))
    graphs = {GRAPH: graph, FAST_GRAPH: quantised_network(graph, examples, trunk)}
    return graphs | ({TRUNK_GRAPH: trunk} if trunk else {})


def model_of(folder, entries, lineage, stage):
    kept, spared = torch.load(Path(folder, f"{lineage}-{stage}.pt"), "cpu"), lineages.calibrating(entries, lineage)
    own = [one for one in entries if one.site not in lineages.LEFT_OUT[lineage] and one.kind not in lineages.SIMULATED]
    has_spectra = any(one.example.spectral is not None for one in own)
    manifest = Manifest(
        sensors=tuple(name for name in ("chm", "hsi", "las", "rgb") if name != "hsi" or has_spectra),
        threshold=0,
        layout=CURRENT.number,
        training_plots=tuple(sorted({one.example.plot for one in own})),
        training_crowns=int(np.sum([one.example.labels.trust.sum() for one in own])),
        steps=kept["earlier"] + kept["step"],
    )
    graphs = graphs_of(kept, stage, spared)
    return calibrated(graphs, manifest, spared, TRIAL_CELLS, {one.example.plot: one.site for one in own})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("lineage", choices=lineages.LEFT_OUT)
    parser.add_argument("stage", choices=["trunk", "large", "fast"])
    parser.add_argument("out")
    given = parser.parse_args()
    entries = lineages.read_all(given.folder)
    model_of(given.folder, entries, given.lineage, given.stage).save(given.out)


if __name__ == "__main__":
    main()
