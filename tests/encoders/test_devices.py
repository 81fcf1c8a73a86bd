import numpy as np
import onnxruntime
import pytest

from handful import HandfulError, ImageClassifier, load
from handful.encoders import open_encoder
from handful.graphs.runtime import provider_for
from tests.making import pattern

HAS_CUDA = "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@pytest.fixture
def claimed(monkeypatch):
    """An onnxruntime that lists CUDA, as onnxruntime-gpu does on a machine without a driver."""
    providers = ["CUDAExecutionProvider", "AzureExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    preloaded = []
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: preloaded.append(True))
    return preloaded


def test_names(claimed):
    assert provider_for("CUDA:1") == ("CUDAExecutionProvider", {"device_id": "1", "use_tf32": "0"})
    assert provider_for("cpu") == ("CPUExecutionProvider", {})
    for name in ("gpu", "cuda:", "cuda:x", "azure", ""):
        with pytest.raises(HandfulError, match="choose from cuda, cpu"):
            provider_for(name)


def test_coreml_gets_the_format_that_has_a_transformers_operators(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CoreMLExecutionProvider"])
    assert provider_for("coreml") == ("CoreMLExecutionProvider", {"ModelFormat": "MLProgram"})


def test_each_kind_of_device_has_its_own_cached_vectors(claimed):
    cpu, first, second = (open_encoder().on(device).cache_key for device in ("cpu", "cuda", "CUDA:1"))
    assert cpu != first == second


@pytest.mark.skipif(HAS_CUDA, reason="this onnxruntime has CUDA")
def test_an_absent_device_is_named_with_its_cure(run, patterns, tiny_encoder, tmp_path):
    ImageClassifier(encoder=tiny_encoder, head="ideal").fit(patterns).save(tmp_path / "m")
    for command in (["fit", patterns, "-o", tmp_path / "new"], ["predict", tmp_path / "m", patterns]):
        told = run(*command, "--device", "cuda", status=1)
        assert (told.out, told.err.count("\n")) == ("", 1)
        assert "onnxruntime-gpu" in told.err
    with pytest.raises(HandfulError, match="onnxruntime-gpu"):
        load(tmp_path / "m", device="cuda")


@pytest.mark.skipif(HAS_CUDA, reason="this onnxruntime has CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_device_that_does_not_start_is_not_replaced_by_the_cpu(claimed, tiny_encoder):
    with pytest.raises(HandfulError, match="cuda"):
        ImageClassifier(encoder=tiny_encoder, device="cuda").transform([pattern(0, 991)])
    assert claimed


@pytest.mark.skipif(HAS_CUDA, reason="this onnxruntime has CUDA")
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_integer_products_on_cuda_are_not_left_to_the_cpu_in_silence(claimed):
    with pytest.warns(UserWarning, match="--speed exact"), pytest.raises(HandfulError, match="cuda"):
        open_encoder(speed="balanced").on("cuda").start()


@pytest.mark.skipif(not HAS_CUDA, reason="needs onnxruntime-gpu")
def test_cuda_embeds_as_the_cpu_does():
    encoder = open_encoder()
    pixels = encoder.prepare(pattern(0, 0))[None]
    np.testing.assert_allclose(encoder.on("cuda").embed(pixels), encoder.embed(pixels), atol=1e-3)
