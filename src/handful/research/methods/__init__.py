"""Few-shot methods, one paper a file. Other packages add theirs through the entry-point group `handful.methods`."""

from handful.registry import Registry
from handful.research.methods.base import Context, Losses, Method, Prediction, Step, Variant

METHODS: Registry[type[Method]] = Registry(
    "method",
    "handful.methods",
    {
        "baseline++": "handful.research.methods.supervised:BaselinePlusPlus",
        "calibrated": "handful.research.methods.calibrated:Calibrated",
        "centroids": "handful.research.methods.centroids:Centroids",
        "conditional-simsiam": "handful.research.methods.conditional_simsiam:ConditionalSimSiam",
        "css": "handful.research.methods.css:Css",
        "css-prior": "handful.research.methods.css:CssPrior",
        "css-simsiam": "handful.research.methods.css:CssSimSiam",
        "dkt": "handful.research.methods.dkt:Dkt",
        "feat": "handful.research.methods.feat:Feat",
        "handful": "handful.research.methods.handful:Handful",
        "ideal-b": "handful.research.methods.ideal:IdealB",
        "ideal-t": "handful.research.methods.ideal:IdealT",
        "laplacianshot": "handful.research.methods.laplacianshot:LaplacianShot",
        "maml": "handful.research.methods.maml:Maml",
        "maml-first-order": "handful.research.methods.maml:FirstOrderMaml",
        "masked-soft-kmeans": "handful.research.methods.masked_soft_kmeans:MaskedSoftKMeans",
        "matchingnet": "handful.research.methods.matchingnet:MatchingNet",
        "median-prototype": "handful.research.methods.median_prototype:MedianPrototype",
        "nndr": "handful.research.methods.nndr:Nndr",
        "openmax": "handful.research.methods.openmax:OpenMax",
        "oslo": "handful.research.methods.oslo:Oslo",
        "peeler": "handful.research.methods.peeler:Peeler",
        "protonet": "handful.research.methods.protonet:ProtoNet",
        "protonet-cosine": "handful.research.methods.protonet:CosineProtoNet",
        "protonet-pretrained": "handful.research.methods.protonet:PretrainedProtoNet",
        "prwn": "handful.research.methods.prwn:Prwn",
        "pt-map": "handful.research.methods.pt_map:PtMap",
        "rapnet": "handful.research.methods.rapnet:RapNet",
        "relationnet": "handful.research.methods.relationnet:RelationNet",
        "rnnp": "handful.research.methods.rnnp:Rnnp",
        "s2m2": "handful.research.methods.s2m2:S2M2",
        "simpleshot": "handful.research.methods.simpleshot:SimpleShot",
        "snatcher-f": "handful.research.methods.snatcher:SnatcherF",
        "snatcher-l": "handful.research.methods.snatcher:SnatcherL",
        "snatcher-t": "handful.research.methods.snatcher:SnatcherT",
        "supervised": "handful.research.methods.supervised:Supervised",
        "tim": "handful.research.methods.tim:Tim",
        "tranfs": "handful.research.methods.tranfs:Tranfs",
        "weighted-prototype": "handful.research.methods.weighted_prototype:WeightedPrototype",
    },
)

__all__ = ["METHODS", "Context", "Losses", "Method", "Prediction", "Step", "Variant"]
