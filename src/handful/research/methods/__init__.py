"""Few-shot methods, one paper a file. Other packages add theirs through the entry-point group `handful.methods`."""

from handful.registry import Registry
from handful.research.methods.base import Context, Losses, Method, Prediction, Step, Variant

METHODS: Registry[type[Method]] = Registry(
    "method",
    "handful.methods",
    {
        "baseline++": "handful.research.methods.supervised:BaselinePlusPlus",
        "calibrated": "handful.research.methods.calibrated:Calibrated",
        "conditional-simsiam": "handful.research.methods.conditional_simsiam:ConditionalSimSiam",
        "feat": "handful.research.methods.feat:Feat",
        "ideal-b": "handful.research.methods.ideal:IdealB",
        "ideal-t": "handful.research.methods.ideal:IdealT",
        "median-prototype": "handful.research.methods.median_prototype:MedianPrototype",
        "nndr": "handful.research.methods.nndr:Nndr",
        "openmax": "handful.research.methods.openmax:OpenMax",
        "oslo": "handful.research.methods.oslo:Oslo",
        "protonet": "handful.research.methods.protonet:ProtoNet",
        "protonet-pretrained": "handful.research.methods.protonet:PretrainedProtoNet",
        "rnnp": "handful.research.methods.rnnp:Rnnp",
        "simpleshot": "handful.research.methods.simpleshot:SimpleShot",
        "snatcher-f": "handful.research.methods.snatcher:SnatcherF",
        "snatcher-l": "handful.research.methods.snatcher:SnatcherL",
        "snatcher-t": "handful.research.methods.snatcher:SnatcherT",
        "supervised": "handful.research.methods.supervised:Supervised",
        "weighted-prototype": "handful.research.methods.weighted_prototype:WeightedPrototype",
    },
)

__all__ = ["METHODS", "Context", "Losses", "Method", "Prediction", "Step", "Variant"]
