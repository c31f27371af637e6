"""PyTorch ports of the models in official_side/trace_keras_models.py, under other names."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def load(module, parts, name, rows=slice(None)):
    """Copy the arrays of the Keras layer `name`. `rows` reorders a dense kernel's features."""
    own = {key.split("/")[1]: parts[key] for key in parts if key.startswith(f"{name}/")}
    names = {"gamma": "weight", "beta": "bias", "bias": "bias", "embeddings": "weight"}
    names |= {"moving_mean": "running_mean", "moving_variance": "running_var"}
    for role, array in own.items():
        if role == "depthwise_kernel":
            array = array.reshape(*array.shape[:-2], 1, -1)
        if "kernel" in role:
            array = np.moveaxis(array[rows], (-1, -2), (0, 1))
        getattr(module, names.get(role, "weight")).data = torch.tensor(array.copy())
    return module


def channels_first_order(*shape):
    return np.moveaxis(np.arange(np.prod(shape)).reshape(shape), -1, 0).ravel()


class Images(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.inputs = [parts["x0"].transpose(0, 3, 1, 2)]
        self.pad = nn.ZeroPad2d((0, 1, 0, 1))
        self.c1 = load(nn.Conv2d(3, 8, 3, stride=2), parts, "stem")
        self.c2 = load(nn.Conv2d(8, 8, 3, padding=2, dilation=2), parts, "dilated")
        self.bn = load(nn.BatchNorm2d(8, eps=1e-3), parts, "norm")
        self.act = nn.LeakyReLU(0.2, inplace=True)
        self.c3 = load(nn.Conv2d(8, 16, 3, padding="same", groups=8), parts, "depth")
        self.act3, self.pool, self.dropout = nn.ELU(), nn.AvgPool2d(2), nn.Dropout(0.25)
        self.fc1 = load(nn.Linear(256, 12), parts, "hidden", channels_first_order(4, 4, 16))
        self.gelu = nn.GELU()
        self.fc2 = load(nn.Linear(12, 12), parts, "square")
        self.fc3 = load(nn.Linear(12, 5), parts, "classes")
        self.last = nn.Softmax(dim=1)

    def forward(self, x):
        x = self.act(self.bn(self.c2(self.c1(self.pad(x)).relu_())))
        x = self.dropout(self.pool(self.act3(self.c3(x))).flatten(1))
        return self.last(self.fc3(self.fc2(self.gelu(self.fc1(x)))))


def written_out_gelu(x):
    return 0.5 * x * (1 + torch.erf(x / 2**0.5))


def written_out_tanh_gelu(x):
    return 0.5 * x * (1 + torch.tanh((2 / torch.pi) ** 0.5 * (x + 0.044715 * x**3)))


class Text(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.inputs = [parts["x0"], parts["x1"]]
        self.table = load(nn.Embedding(20, 6), parts, "embed")
        self.conv, self.padding = load(nn.Conv1d(6, 6, 4), parts, "causal"), (3, 0)
        self.ln = load(nn.LayerNorm(6, eps=1e-3), parts, "norm")
        self.twice = load(nn.Linear(6, 6), parts, "shared")
        self.ff1, self.ff2 = (
            load(nn.Linear(6, 9), parts, "up"),
            load(nn.Linear(9, 6), parts, "down"),
        )
        self.gelu, self.residual = written_out_gelu, 1
        self.other = load(nn.Linear(3, 4), parts, "side")
        self.mu, self.sigma = (load(nn.Linear(10, 2), parts, name) for name in ("mean", "spread"))

    def forward(self, tokens, extra):
        other = self.other(extra)  # Keras runs this much later
        x = self.table(tokens)
        x = self.ln(x + self.conv(F.pad(x.transpose(1, 2), self.padding)).transpose(1, 2))
        x = torch.tanh(self.twice(self.twice(x).tanh()))
        y = self.ff2(self.gelu(self.ff1(x)))
        y += self.residual * x
        joined = torch.cat([y.mean(1), other], dim=1)
        return self.mu(joined), self.sigma(joined)


class Subclassed(nn.Module):
    """It pools before the ReLU, where Keras pools after it, which gives the same."""

    def __init__(self, parts):
        super().__init__()
        self.inputs = [parts["x0"].transpose(0, 2, 1)]
        self.features = nn.Sequential(
            load(nn.Conv1d(2, 4, 3, padding=1), parts, "conv"),
            load(nn.BatchNorm1d(4), parts, "norm"),
            nn.MaxPool1d(2),
            nn.ReLU(),
            nn.Flatten(),
        )
        self.out = load(nn.Linear(14, 3), parts, "head", [*channels_first_order(3, 4), 12, 13])

    def forward(self, x):
        y = self.out(torch.cat([self.features(x), x[:, :, 0]], 1))
        return y * torch.sigmoid(y)


class Compound(nn.Module):
    def __init__(self, parts):
        super().__init__()
        self.inputs = [parts["x0"]]
        self.depth, self.point = (
            nn.Conv1d(4, 4, 3, padding=1, groups=4, bias=False),
            nn.Conv1d(4, 8, 1),
        )
        self.mha = nn.MultiheadAttention(8, 2, batch_first=True)
        self.rnn = nn.LSTM(8, 5, batch_first=True)
        self.out = load(nn.Linear(5, 2), parts, "head")
        heads = ("query", "key", "value")
        arrays = {
            "depth.weight": parts["separable/depthwise_kernel"].transpose(1, 2, 0),
            "point.weight": parts["separable/pointwise_kernel"].T,
            "point.bias": parts["separable/bias"],
            "mha.in_proj_weight": np.vstack([parts[f"{h}/kernel"].reshape(8, 8).T for h in heads]),
            "mha.in_proj_bias": np.hstack([parts[f"{h}/bias"].ravel() for h in heads]),
            "mha.out_proj.weight": parts["attention_output/kernel"].reshape(8, 8).T,
            "mha.out_proj.bias": parts["attention_output/bias"],
            "rnn.weight_ih_l0": parts["lstm_cell/kernel"].T,
            "rnn.weight_hh_l0": parts["lstm_cell/recurrent_kernel"].T,
            "rnn.bias_ih_l0": parts["lstm_cell/bias"],
            "rnn.bias_hh_l0": np.zeros(20),
        }
        self.load_state_dict({name: torch.tensor(a) for name, a in arrays.items()}, strict=False)

    def forward(self, x):
        x = F.relu(self.point(self.depth(x.transpose(1, 2)))).transpose(1, 2)
        return self.out(self.rnn(self.mha(x, x, x)[0])[0][:, -1])


PORTS = {"images": Images, "text": Text, "subclassed": Subclassed, "compound": Compound}
