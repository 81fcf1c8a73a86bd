"""Images to features. Other packages add backbones through the entry-point group `handful.backbones`."""

from handful.registry import Registry
from handful.research.backbones.base import Backbone, ImageSettings

BACKBONES: Registry[type[Backbone]] = Registry(
    "backbone",
    "handful.backbones",
    {
        "conv4": "handful.research.backbones.conv4:Conv4",
        "conv4-covariance": "handful.research.backbones.conv4:CovarianceConv4",
        "conv4-pooled": "handful.research.backbones.conv4:PooledConv4",
        "resnet12": "handful.research.backbones.resnet:ResNet12",
        "resnet18": "handful.research.backbones.resnet:ResNet18",
        "dinov2-small": "handful.research.backbones.pretrained:DinoV2Small",
        "dinov2-base": "handful.research.backbones.pretrained:DinoV2Base",
    },
)

__all__ = ["BACKBONES", "Backbone", "ImageSettings"]
