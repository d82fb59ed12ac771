"""PyTorch networks as people write them."""

import torch
from torch import nn
from torch.nn import functional


class Wired(nn.Module):
    def __init__(self, wiring, *layers):
        super().__init__()
        self.wiring, self.layers = wiring, nn.ModuleList(layers)

    def forward(self, x):
        return self.wiring(x, *self.layers)


def cnn_lstm(x, convolutions, lstm, head):
    steps = convolutions(x.unsqueeze(1)).permute(0, 2, 1)
    zeros = torch.zeros(2, x.size(0), 4)
    return torch.sigmoid(head(lstm(steps, (zeros, zeros))[0][:, -1, :])).squeeze(1)


def last_states(x, recurrent, head):
    states = recurrent(x.transpose(0, 1))[1]
    return functional.log_softmax(head(torch.cat([states[-2], states[-1]], 1)), 1)


def pooled_by_attention(x, lstm, score, head):
    steps = lstm(x)[0]
    weights = torch.softmax(score(steps), 1)
    return head(torch.cat([(weights * steps).sum(1), torch.bmm(weights.transpose(1, 2), steps)[:, 0]], 1))


def residual(x, first, second, excite, head):
    x = first(x)
    x = functional.relu(x + second(x) * excite(x.mean(2)).view(x.size(0), -1, 1))
    return head(torch.cat([x.amax(2), x.view(x.size(0), -1)], 1))


def transformer(x, embed, encoder, head):
    positions = torch.sin(torch.arange(6.0)[:, None] * torch.arange(8.0))
    return head(encoder(embed(x) + positions).mean(1))


def causal(x, embed, attention, head):
    x = embed(x)
    return head(attention(x, x, x, attn_mask=torch.ones(6, 6, dtype=torch.bool).triu(1))[0][:, 2:].flatten(1))


def gated(x, layer, head):
    values, gates = layer(functional.normalize(x)).chunk(2, 1)
    return head(values.clamp(-0.5, 0.4) * torch.sigmoid(gates))


def _convolutions():
    first = [nn.Conv1d(1, 4, 3, padding=1), nn.BatchNorm1d(4), nn.ReLU(), nn.MaxPool1d(2), nn.Dropout()]
    return nn.Sequential(*first, nn.Conv1d(4, 5, 2), nn.LeakyReLU())


# The shape of a row, and a function that makes the module.
MODULES = {
    "cnn-lstm": (
        (12,),
        lambda: Wired(cnn_lstm, _convolutions(), nn.LSTM(5, 4, 2, batch_first=True), nn.Linear(4, 1)),
    ),
    "bidirectional lstm": (
        (6, 3),
        lambda: Wired(
            lambda x, lstm, head: head(lstm(x)[0][:, -1]),
            nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
            nn.Linear(8, 2),
        ),
    ),
    "gru": ((6, 3), lambda: Wired(last_states, nn.GRU(3, 4, 2, bidirectional=True), nn.Linear(8, 3))),
    "rnn": ((6, 3), lambda: Wired(last_states, nn.RNN(3, 4, bidirectional=True), nn.Linear(8, 3))),
    "attention over steps": (
        (6, 3),
        lambda: Wired(pooled_by_attention, nn.LSTM(3, 4, batch_first=True), nn.Linear(4, 1), nn.Linear(8, 2)),
    ),
    "pools": (
        (1, 23),
        lambda: nn.Sequential(
            *(nn.Conv1d(1, 4, 3, dilation=2, padding="same"), nn.MaxPool1d(3, 2, 1), nn.AvgPool1d(3, 1, 1)),
            *(nn.Conv1d(4, 4, 2, groups=4), nn.AvgPool1d(2, ceil_mode=True), nn.ConstantPad1d((1, 0), 0.0)),
            *(
                nn.Conv1d(4, 6, 1, groups=2),
                nn.MaxPool1d(2, ceil_mode=True),
                nn.AdaptiveAvgPool1d(1),
                nn.Flatten(),
            ),
            nn.Linear(6, 2),
        ),
    ),
    "residual": (
        (2, 7),
        lambda: Wired(
            residual,
            nn.Conv1d(2, 4, 3),
            nn.Conv1d(4, 4, 3, padding=1),
            nn.Sequential(nn.Linear(4, 4), nn.Hardsigmoid()),
            nn.Linear(24, 2),
        ),
    ),
    "perceptron": (
        (9,),
        lambda: nn.Sequential(
            *(nn.Linear(9, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 8), nn.LayerNorm(8), nn.SiLU()),
            *(nn.Linear(8, 8), nn.PReLU(8), nn.SELU(), nn.ReLU6(), nn.Linear(8, 3), nn.Softmax(1)),
        ),
    ),
    "gated": ((9,), lambda: Wired(gated, nn.Linear(9, 8), nn.Linear(4, 2))),
    "transformer": (
        (6, 3),
        lambda: Wired(
            transformer,
            nn.Linear(3, 8),
            nn.TransformerEncoderLayer(8, 2, 12, batch_first=True),
            nn.Linear(8, 2),
        ),
    ),
    "causal attention": (
        (6, 3),
        lambda: Wired(
            causal, nn.Linear(3, 4), nn.MultiheadAttention(4, 2, batch_first=True), nn.Linear(16, 2)
        ),
    ),
}


def module_named(name):
    """With random statistics and biases, since their first values would hide a fault."""
    torch.manual_seed(0)
    module = MODULES[name][1]().eval()
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.3 * torch.rand_like(tensor) if tensor.ndim == 1 else tensor
    return module
