"""Graph optimisations that keep the results and cut inference time by about a third."""

import numpy as np

from rsedge.backends.openvino.library import ov
from rsedge.model.model import LOGITS, PRIORS, HeadKind

# The logits of a prediction of which the greatest bounds its score: its objectness, or else its classes.
_GATES: dict[HeadKind, slice] = {"anchors": slice(4, 5), "anchor-free": slice(4, None)}
_ROWS_STEP = 250  # a power of two would make the columns collide in the processor's cache


def pool_rows_and_columns(network: ov.Model) -> None:
    """Turn coordinate attention's means and maxima into pooling, which OpenVINO does several times as fast."""
    ops = ov.opset13
    for node in network.get_ops():
        if node.get_type_name() not in ("ReduceMean", "ReduceMax"):
            continue
        source = node.input_value(0)
        if source.partial_shape.is_dynamic or node.output(0).partial_shape.is_dynamic:
            continue
        before, after = list(source.shape), list(node.output(0).shape)
        if len(before) == len(after) == 4 and before[:2] == after[:2]:
            window = {"kernel_shape": [before[2] // after[2], before[3] // after[3]], "strides": [1, 1]}
            window |= {"pads_begin": [0, 0], "pads_end": [0, 0]}
            if node.get_type_name() == "ReduceMean":
                pooled = ops.avg_pool(source, exclude_pad=True, **window)
            else:
                pooled = ov.opset1.max_pool(source, **window)
            node.output(0).replace(pooled.output(0))


def decode_likely_rows(network: ov.Model, head: HeadKind) -> None:
    """In rsedge's own models, decode only the predictions with a gating logit that reaches a second input.

    The rest could not have been candidates, and they are nearly all.
    Each prediction becomes a column meanwhile, since arithmetic on rows of two numbers cannot use vectors.
    """
    tensors = {name: output for node in network.get_ops() for output in node.outputs() for name in output.names}
    if LOGITS not in tensors or PRIORS not in tensors:
        return
    ops, logits, priors = ov.opset13, tensors[LOGITS], tensors[PRIORS]
    consumers = {source: source.get_target_inputs() for source in (logits, priors)}
    decoding = _downstream(logits, priors)
    min_logit = ops.parameter([1], np.float32, name="min_logit")
    predictions = ops.squeeze(logits, np.int32(0))
    gates = np.arange(logits.shape[-1], dtype=np.int32)[_GATES[head]]
    best_gate = ops.reduce_max(ops.gather(_transposed(predictions.output(0)), gates, np.int32(0)), np.int32(0))
    likely = ops.greater_equal(best_gate, min_logit)
    rows = ops.reshape(
        ops.non_zero(_padded_mask(likely.output(0)), "i32"), np.array([-1, 1], np.int32), special_zero=False
    )
    # OpenVINO moves a sigmoid ahead of Gather and Transpose, which would undo all this, but not ahead of GatherND.
    every_term = np.arange(logits.shape[-1], dtype=np.int32)[:, None]
    likely_logits = ops.gather_nd(_transposed(ops.gather_nd(predictions, rows).output(0)), every_term)
    picked = ops.unsqueeze(likely_logits, np.int32(0)).output(0), _transposed(ops.gather_nd(priors, rows).output(0))
    for source, replacement in zip((logits, priors), picked, strict=True):
        for consumer in consumers[source]:
            consumer.replace_source_output(replacement)
    for node in decoding:
        if node.get_type_name() == "VariadicSplit":
            node.input(1).replace_source_output(ops.constant(np.int32(-2)).output(0))
        elif node.get_type_name() == "Concat":
            node.set_attribute("axis", -2)
    for result in network.get_results():
        result.input(0).replace_source_output(_transposed(result.input_value(0)))
    network.add_parameters([min_logit])
    network.validate_nodes_and_infer_types()


def _downstream(*outputs: ov.Output) -> list[ov.Node]:
    nodes = [each.get_node() for output in outputs for each in output.get_target_inputs()]
    return nodes + [each for node in nodes for each in _downstream(*node.outputs())]


def _padded_mask(chosen: ov.Output) -> ov.Output:
    """The mask with a few more set, to make a round number: OpenVINO prepares its kernels anew for each count."""
    ops, first_axis = ov.opset13, np.int32(0)
    others = ops.convert(ops.logical_not(chosen), np.int32)
    count = ops.subtract(np.int32(chosen.shape[0]), ops.reduce_sum(others, first_axis))
    lacking = ops.subtract(np.int32(_ROWS_STEP), ops.mod(count, np.int32(_ROWS_STEP)))
    return ops.logical_or(chosen, ops.less_equal(ops.cum_sum(others, first_axis), lacking)).output(0)


def _transposed(table: ov.Output) -> ov.Output:
    """With its last two axes swapped."""
    *leading, rows, columns = range(len(table.partial_shape))
    return ov.opset13.transpose(table, np.array([*leading, columns, rows])).output(0)
