"""The speed `adaptive`: coarse looks answer what they are sure of, and the full look answers the rest."""

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import Ridge
from starlette.testclient import TestClient

from handful import ImageClassifier, load
from handful.demo.drawing import draw_shape
from handful.encoders import Encoder, open_encoder
from handful.features.stages import COARSE_TYPE, Stage
from handful.heads.spaces import unit
from handful.model import stages
from handful.model.fitting import fit_table
from handful.model.options import FitOptions
from handful.model.pipeline import Pipeline
from handful.model.table import ExampleTable, objects
