"""The models that Penny downloads and converts by name, and all the ways in which they differ."""

from typing import NamedTuple


class Sampling(NamedTuple):
    """What the server uses for a request that does not say."""

    temperature: float
    top_p: float


class Family(NamedTuple):
    files: tuple[str, ...]
    window_tokens: int
    sampling: Sampling
    # What its chat template says when a request has no system text. DIRECT_ANSWER takes its place.
    stock_system_text: str
    # llama.cpp's names for the network and for the way that text is split into words.
    architecture: str
    pre_tokenizer: str
    feed_forward_key: str
    # GGUF key, after the architecture's name, and the key in config.json that it comes from.
    scales: dict[str, str]
    # A tensor that llama.cpp knows by another name, or as several. Its rows are shared out equally.
    tensor_parts: dict[str, tuple[str, ...]]


class Release(NamedTuple):
    family: Family
    revision: str
    download_bytes: int
    is_starter: bool


# Under their stock system texts, both families often decline a plain question. This goes inside a quoted
# string of the template, so it has no apostrophe.
DIRECT_ANSWER = "You are a helpful assistant. Answer the question directly and accurately."

_FILES = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")

GRANITE = Family(
    files=("chat_template.jinja", *_FILES),
    window_tokens=32_768,
    sampling=Sampling(temperature=0.2, top_p=0.95),
    stock_system_text="You are a helpful assistant. Please ensure responses are professional, accurate, and safe.",
    architecture="granite",
    pre_tokenizer="dbrx",
    feed_forward_key="shared_intermediate_size",
    scales={
        "attention.scale": "attention_multiplier",
        "embedding_scale": "embedding_multiplier",
        "residual_scale": "residual_multiplier",
        "logit_scale": "logits_scaling",
    },
    tensor_parts={
        "shared_mlp.input_linear": ("mlp.gate_proj", "mlp.up_proj"),
        "shared_mlp.output_linear": ("mlp.down_proj",),
    },
)

SMOLLM2 = Family(
    files=_FILES,
    window_tokens=8192,
    sampling=Sampling(temperature=0.2, top_p=0.9),  # From its model card.
    stock_system_text="You are a helpful AI assistant named SmolLM, trained by Hugging Face",
    architecture="llama",
    pre_tokenizer="smollm",
    feed_forward_key="intermediate_size",
    scales={},
    tensor_parts={},
)

# Pinned, so that a change upstream can neither break the converter nor falsify the announced size.
RELEASES = {
    "ibm-granite/granite-4.0-350m": Release(
        GRANITE, "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2", 711_965_486, is_starter=True
    ),
    "HuggingFaceTB/SmolLM2-135M-Instruct": Release(
        SMOLLM2, "12fd25f77366fa6b3b4b768ec3050bf629380bac", 271_169_733, is_starter=True
    ),
    "HuggingFaceTB/SmolLM2-360M-Instruct": Release(
        SMOLLM2, "a10cc1512eabd3dde888204e902eca88bddb4951", 725_784_078, is_starter=True
    ),
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": Release(
        SMOLLM2, "31b70e2e869a7173562077fd711b654946d38674", 3_424_887_180, is_starter=False
    ),
}
