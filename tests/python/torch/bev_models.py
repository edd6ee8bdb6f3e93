"""Small detectors that are written as the frameworks write theirs."""

import torch
import torch.nn.functional as F
from spconv_cases import voxels
from torch import nn

from lanewise.torch import spconv


def seeded(model):
    """In eval mode, with norms that leave no empty pixel at zero."""
    torch.manual_seed(0)
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            for value in layer.weight, layer.running_var:
                nn.init.uniform_(value, 0.5, 1.5)
            for value in layer.bias, layer.running_mean:
                nn.init.normal_(value, 0, 0.3)
        elif getattr(layer, "weight", None) is not None:
            nn.init.normal_(layer.weight, 0, (2 / layer.weight[0].numel()) ** 0.5)
    return model.eval()


def scene(batch=2, channels=16, height=22, width=27, share=0.04):
    return torch.randn(batch, channels, height, width) * (torch.rand(batch, 1, height, width) < share)


def block(conv):
    return nn.Sequential(conv, nn.BatchNorm2d(conv.out_channels), nn.ReLU(inplace=True))


class Upsampling(nn.ConvTranspose2d):
    """As mmcv's, it has a `forward` of its own."""

    def forward(self, x):
        return super().forward(x)


class Network(nn.Module):
    """A backbone, a neck and two heads."""

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(nn.ZeroPad2d(1), block(nn.Conv2d(16, 16, 3)), block(nn.Conv2d(16, 16, 3, 1, 1)))
        self.coarse = nn.Sequential(block(nn.Conv2d(16, 24, 3, 2, 1)), block(nn.Conv2d(24, 24, 3, 1, 1, bias=False)))
        self.ups = nn.ModuleList([block(Upsampling(16, 16, 1)), block(Upsampling(24, 16, 2, 2))])
        self.scores = nn.Conv2d(32, 3, 1)
        self.boxes = nn.Sequential(block(nn.Conv2d(32, 16, 3, 1, 1)), nn.Conv2d(16, 7, 3, 1, 1))

    def forward(self, x):
        fine = self.fine(x)
        x = torch.cat([up(each) for up, each in zip(self.ups, (fine, self.coarse(fine)), strict=True)], dim=1)
        return self.scores(x).permute(0, 2, 3, 1).contiguous().view(len(x), x.shape[2] * x.size(3), 3), self.boxes(x)


class Pillars(nn.Module):
    SIDE = 128

    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.network = nn.Linear(5, 16, bias=False), nn.BatchNorm1d(16), Network()

    @classmethod
    def scan(cls, pillars):
        points = torch.randn(pillars, 8, 5) * (torch.arange(8) < torch.randint(1, 5, (pillars, 1)))[..., None]
        return points, torch.randperm(cls.SIDE**2)[:pillars]

    def forward(self, points, places):
        x = self.norm(self.linear(points).permute(0, 2, 1).contiguous()).permute(0, 2, 1).contiguous()
        features = torch.max(F.relu(x), dim=1, keepdim=True)[0].squeeze(1)
        canvases = [torch.zeros(16, self.SIDE**2, dtype=x.dtype, device=x.device) for _ in range(2)]
        for item, canvas in enumerate(canvases):
            canvas[:, places[item::2]] = features[item::2].t()
        return self.network(torch.stack(canvases, 0).view(2, 16, self.SIDE, self.SIDE))


class Voxels(nn.Module):
    SHAPE = 4, 24, 20

    def __init__(self):
        super().__init__()
        self.stem = spconv.SparseSequential(spconv.SubMConv3d(4, 8, 3), nn.BatchNorm1d(8), nn.ReLU())
        self.convs = nn.ModuleList([spconv.SubMConv3d(8, 8, 3), spconv.SubMConv3d(8, 8, 1)])
        self.norms = nn.ModuleList([nn.BatchNorm1d(8), nn.BatchNorm1d(8)])
        self.down, self.network = spconv.SparseConv3d(8, 8, 3, 2, 1), Network()

    @classmethod
    def scan(cls, rows):
        return voxels(rows, shape=cls.SHAPE, seed=rows)

    def forward(self, features, indices):
        x = self.stem(spconv.SparseConvTensor(features, indices, self.SHAPE, 2))
        out = self.convs[0](x)
        out = self.convs[1](out.replace_feature(F.relu(self.norms[0](out.features))))
        out = out.replace_feature(self.norms[1](out.features))
        grid = self.down(out.replace_feature(F.relu(out.features + x.features))).dense()
        batch, channels, depth, height, width = grid.shape
        return self.network(grid.view(batch, channels * depth, height, width))
