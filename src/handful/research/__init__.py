"""The papers behind Handful: data sets, episodes, backbones, methods, one trainer and one benchmark."""

from handful.errors import require_extra

require_extra("research", "torch", "lightning_fabric", "pydantic")
