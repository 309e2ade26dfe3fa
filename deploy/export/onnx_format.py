"""ONNX, as ml-commons feeds it and onnxruntime 1.16.3 loads it."""

import tempfile
from pathlib import Path

import onnx
import onnxscript  # noqa: F401 - torch imports it only as it exports, too late to name the extra.
import torch
from onnxruntime.quantization import quant_pre_process, quantize_dynamic
from sentence_transformers import SentenceTransformer

from deploy.export.graph import recording

# onnxruntime 1.16.3 loads opsets up to 19 and IR versions up to 9.
OPSET = 18
IR_VERSION = 8
# The server sends token_type_ids for exactly these model types, and fails unless the graph takes them.
SENT_TOKEN_TYPES = ("bert", "albert")


def to_onnx(model: SentenceTransformer, int8: bool, model_type: str) -> bytes:
    """Export the model with one output of shape [1, dimension], whose first row the server's CLS takes."""
    with recording(model) as (pipeline, example):
        exported = torch.onnx.export(
            pipeline,
            tuple(example.values()),
            input_names=list(example),
            output_names=["sentence_embedding"],
            dynamic_shapes=[{1: "tokens"} for _ in example],
            opset_version=OPSET,
            verbose=False,
        ).model_proto
    # These notes hold the exporting process's file paths and call stack.
    graph = exported.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        part.ClearField("metadata_props")
    _add_biases(graph)
    if int8:
        exported = _quantized(exported)
    if model_type.lower() in SENT_TOKEN_TYPES:
        # A single text has only type 0, which the encoder assumes, so the input need not be read.
        unread = onnx.helper.make_tensor_value_info("token_type_ids", onnx.TensorProto.INT64, [1, "tokens"])
        exported.graph.input.append(unread)
    exported.ir_version = IR_VERSION
    return exported.SerializeToString()


def _add_biases(graph: onnx.GraphProto) -> None:
    """onnxruntime 1.16.3 aborts its process as it optimises a layer norm with no bias, as ModernBERT has."""
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "LayerNormalization" and len(node.input) == 2:
            scale, zeros = node.input[1], f"{node.name}.bias"
            node.input.append(zeros)
            graph.node.insert(place, onnx.helper.make_node("Sub", [scale, scale], [zeros], name=zeros))


def _quantized(exported: onnx.ModelProto) -> onnx.ModelProto:
    """Quantise the matrices that every token meets. Tables and Dense heads cost little, and stay exact."""
    graph = exported.graph
    per_token = {value.name for value in graph.value_info if len(value.type.tensor_type.shape.dim) > 2}
    encoder = [node.name for node in graph.node if per_token.intersection(node.output)]
    with tempfile.TemporaryDirectory() as folder:
        exact, small = Path(folder, "exact.onnx"), Path(folder, "small.onnx")
        quant_pre_process(exported, exact, skip_optimization=True, skip_symbolic_shape=True)
        # Seven-bit weights cannot overflow the 16-bit sums of x86 processors without VNNI.
        quantize_dynamic(
            exact,
            small,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=encoder,
            per_channel=True,
            reduce_range=True,
        )
        return onnx.load(small)
