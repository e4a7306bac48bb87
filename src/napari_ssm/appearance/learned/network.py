"""A small 3D U-Net, and its passage to and from ONNX. Needs the `train` extra."""

import logging
import warnings
from itertools import pairwise

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTHS = (16, 32, 64, 96)


class Block(nn.Module):
    """Convolution, batch norm and ReLU. The weight is kept as a matrix, as Muon needs."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.size, self.stride, self.dropout = size, stride, 0.0
        self.weight = nn.Parameter(torch.empty(outputs, size**3 * inputs))
        nn.init.kaiming_uniform_(self.weight)
        self.norm = nn.BatchNorm3d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight.view(len(self.weight), *[self.size] * 3, -1).permute(0, 4, 1, 2, 3)
        # The exporter gives a convolution without a bias one of the wrong shape.
        bias = None if self.training else torch.zeros(len(kernel), device=x.device)
        x = functional.conv3d(x, kernel, bias, self.stride, (self.size - 1) // 2)
        x = functional.relu(self.norm(x), inplace=True)
        return functional.dropout3d(x, self.dropout) if self.dropout and self.training else x


class UNet(nn.Module):
    """Maps (batch, 4, x, y, z) inputs to a logit for each class. Sizes are multiples of 8."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        steps = list(pairwise(WIDTHS))
        self.first = nn.Sequential(Block(4, WIDTHS[0]), Block(WIDTHS[0], WIDTHS[0]))
        self.down = nn.ModuleList(
            nn.Sequential(Block(a, b, 2, 2), *(Block(b, b) for _ in range(1 + (b > WIDTHS[1]))))
            for a, b in steps
        )
        self.narrow = nn.ModuleList(Block(b, a, 1) for a, b in steps)
        self.up = nn.ModuleList(Block(a, a) for a, _ in steps)
        self.last = nn.Conv3d(WIDTHS[0], classes, 1)
        with torch.no_grad():
            self.last.get_parameter("bias")[0] = 3.0  # most voxels are background

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.first(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for n in reversed(range(len(levels))):
            x = self.up[n](levels[n] + self._doubled(self.narrow[n](x)))
        return self.last(x)

    def set_dropout(self, share: float) -> None:
        """Drop whole channels of the two widest levels while training."""
        for block in self.modules():
            if isinstance(block, Block) and len(block.weight) >= WIDTHS[2]:
                block.dropout = share

    def _doubled(self, x: Tensor) -> Tensor:
        """Nearest-neighbour upsampling. onnxruntime gathers 15 times faster than it resizes."""
        if self.training:
            return functional.interpolate(x, scale_factor=2)
        for axis in (4, 3, 2):
            x = x.index_select(axis, torch.arange(2 * x.shape[axis], device=x.device) // 2)
        return x


def to_onnx(network: UNet, shape: tuple[int, ...]) -> bytes:
    """Export for one input size. Nothing is folded, so `from_onnx` finds the weights by name."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(1, 4, *shape),)
        program = torch.onnx.export(
            network.eval(), example, input_names=["scan"], optimize=False, verbose=False
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    return bytes(model.SerializeToString())


def from_onnx(exported: bytes) -> UNet:
    stored = onnx.load_from_string(exported).graph.initializer
    weights = {item.name: torch.tensor(onnx.numpy_helper.to_array(item)) for item in stored}
    network = UNet(len(weights["last.bias"]))
    network.load_state_dict(
        {key: weights.get(key, own) for key, own in network.state_dict().items()}
    )
    return network
