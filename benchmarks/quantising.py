"""The detector's network with its inner layers in 8-bit integers, which a CPU runs nearly twice as fast."""

import logging
import os
import tempfile
from pathlib import Path

from crownmap.delineate.detector.calibration import layer_names, layers_of
from crownmap.delineate.detector.inputs import LAYER_NAMES, sharpness

PATCHES = 60  # that set the range of each layer's values
INNER = ("/layer", "/from_", "/middle", "/fine")


def quantised(graph, examples):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnx
    import onnxruntime
    from onnxruntime import quantization

    def feeds():
        for example in examples[:: len(examples) // PATCHES + 1]:
            names = layer_names(example)
            for shown in {names, names[:1], names[1:2] if "height" in names else names}:
                layers = layers_of(example, shown, sharpness(example.pixel))
                yield {name: getattr(layers, name)[None] for name in LAYER_NAMES}

    class Reader(quantization.CalibrationDataReader):
        inputs = feeds()

        def get_next(self):
            return next(self.inputs, None)

    logging.disable(logging.WARNING)  # it advises the folding of constants, which is done here
    with tempfile.TemporaryDirectory() as folder:
        folded, small = Path(folder, "folded.onnx"), Path(folder, "small.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        onnxruntime.InferenceSession(graph, options)
        quantization.quantize_static(
            folded,
            small,
            Reader(),
            per_channel=True,
            reduce_range=True,  # with all 8 bits in the weights, sums overflow on processors without VNNI
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Add", "Relu"],
            nodes_to_quantize=[node.name for node in onnx.load(folded).graph.node if node.name.startswith(INNER)],
        )
        return small.read_bytes()
